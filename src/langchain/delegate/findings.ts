import type { BaseMessage } from "@langchain/core/messages";
import { toJsonSchema, Validator } from "@langchain/core/utils/json_schema";
import { type InteropZodType, interopParseAsync, isInteropZodSchema } from "@langchain/core/utils/types";
import { GrantError } from "../../errors.js";
import { type JsonSchema, propertiesOf } from "../../grants/json-schema.js";
import { isRecord } from "../../grants/registry.js";
import { assertNoFreeText } from "../../grants/release.js";

/** The member that is added to findings when a call was denied inside the child. */
export const DENIED_KEY = "deniedCalls";

export interface ChildResult {
  messages?: BaseMessage[];
  structuredResponse?: unknown;
}

export interface FindingsReader {
  schema: JsonSchema;
  read(result: ChildResult): Promise<Record<string, unknown>>;
}

export function finalText({ messages }: ChildResult): string {
  return messages?.at(-1)?.text ?? "";
}

/** Models put code fences and sentences around JSON. Those are dropped, and the parent never sees them. */
function objectIn(text: string): unknown {
  return JSON.parse(text.slice(text.indexOf("{"), text.lastIndexOf("}") + 1));
}

function validatorOf(schema: JsonSchema): (value: unknown) => unknown {
  // The validator writes to the schema that it is given.
  const validator = new Validator(structuredClone(schema), "2020-12");
  return (value) => {
    const { valid, errors } = validator.validate(value);
    if (valid) return value;
    throw new Error(errors.map(({ error }) => error).join(" "));
  };
}

function invalidOutput(problem: string, cause?: unknown): GrantError {
  return new GrantError("invalid_grant", `delegate: output ${problem}.`, { field: "output", cause });
}

function describeOutput(output: InteropZodType | JsonSchema): JsonSchema {
  let schema: unknown;
  try {
    schema = toJsonSchema(output);
  } catch (cause) {
    throw invalidOutput(`has no JSON Schema: ${(cause as Error).message}`, cause);
  }
  if (
    !isRecord(schema) ||
    !(schema.type === "object" || (schema.type === undefined && (schema.anyOf ?? schema.oneOf)))
  ) {
    throw invalidOutput("must be the zod schema or JSON Schema of an object");
  }
  if (DENIED_KEY in propertiesOf(schema))
    throw invalidOutput(`may not have the member ${DENIED_KEY}, which is reserved`);
  return schema;
}

export function findingsReader(output: InteropZodType | JsonSchema, release: boolean): FindingsReader {
  const schema = describeOutput(output);
  if (release) assertNoFreeText(schema);
  const isZod = isInteropZodSchema(output);
  // Transforms, loose objects and regex flags do not show in a zod schema's JSON form, which is what was judged
  // to have no free text. So released findings must fit that form as well.
  const validate = release || !isZod ? validatorOf(schema) : (value: unknown): unknown => value;
  return {
    schema,
    async read(result) {
      try {
        const given = result.structuredResponse ?? objectIn(finalText(result));
        const parsed = isZod ? await interopParseAsync(output, given) : given;
        const findings = validate(JSON.parse(JSON.stringify(parsed)));
        if (!isRecord(findings)) throw new Error("The findings are not an object.");
        delete findings[DENIED_KEY];
        return findings;
      } catch (cause) {
        // A validator quotes the keys and values that it rejects, so its words are for the app's logs only.
        throw new GrantError("invalid_findings", "The sub-agent's findings do not match the output schema.", {
          cause,
        });
      }
    },
  };
}
