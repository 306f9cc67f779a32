import {
  create,
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { escapeStrings, unescapeStrings } from "./exact-text.js";

/** A method of a generated service. */
export type Method<
  In extends DescMessage = DescMessage,
  Out extends DescMessage = DescMessage,
> = DescMethod & {
  input: In;
  output: Out;
};

/** A method as grpc-js needs it. Both sides write plain objects and read whole messages. */
interface Definition<In extends DescMessage = DescMessage, Out extends DescMessage = DescMessage> {
  path: string;
  requestSerialize: (value: MessageInitShape<In>) => Buffer;
  requestDeserialize: (bytes: Buffer) => MessageShape<In>;
  responseSerialize: (value: MessageInitShape<Out>) => Buffer;
  responseDeserialize: (bytes: Buffer) => MessageShape<Out>;
}

export const MIB = 1024 * 1024;

/**
 * HTTP/2's default of 64 kB a round trip is shared by all calls of a connection. With many sessions on one, a call
 * that carries a page then waits behind the others' small calls until its deadline.
 */
export const WINDOW_BYTES = 16 * MIB;

function codec<Schema extends DescMessage>(
  schema: Schema,
  exact: boolean,
): [(value: MessageInitShape<Schema>) => Buffer, (bytes: Buffer) => MessageShape<Schema>] {
  return [
    (value) => {
      const bytes = toBinary(schema, create(schema, exact ? escapeStrings(value) : value));
      return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
    },
    (bytes) => (exact ? unescapeStrings(fromBinary(schema, bytes)) : fromBinary(schema, bytes)),
  ];
}

const definitions = new WeakMap<DescMethod, unknown>();

export function definitionOf<In extends DescMessage, Out extends DescMessage>(
  method: Method<In, Out>,
): Definition<In, Out> {
  let definition = definitions.get(method) as Definition<In, Out> | undefined;
  if (!definition) {
    const path = `/${method.parent.typeName}/${method.name}`;
    const exact = path.startsWith("/forebear.");
    const [requestSerialize, requestDeserialize] = codec<In>(method.input, exact);
    const [responseSerialize, responseDeserialize] = codec<Out>(method.output, exact);
    definition = { path, requestSerialize, requestDeserialize, responseSerialize, responseDeserialize };
    definitions.set(method, definition);
  }
  return definition;
}
