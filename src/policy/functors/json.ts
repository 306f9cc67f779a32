import type { Functor, Generator, PrimitiveType, Value } from "../../datalog/host.js";
import {
  child,
  looseValuesAt,
  PATH,
  PATTERN,
  type Path,
  type Pattern,
  valueAt,
  valuesAt,
} from "./json-path.js";
import { isObject, JSON_TEXT, type Json, member, stringify } from "./json-text.js";

type Found = Json | undefined;

/** Adding 0 turns -0 into 0. */
const clamp = (value: number, limit: number): number => Math.max(-limit, Math.min(limit, value)) + 0;
const stringOrEmpty = (value: Found): string => (typeof value === "string" ? value : "");
const integerOrMinusOne = (value: Found): number =>
  typeof value === "number" ? clamp(Math.trunc(value), Number.MAX_SAFE_INTEGER) : -1;

export const JSON_FUNCTORS: Record<string, Functor> = {
  json_get_str: {
    parameters: [JSON_TEXT, "symbol"],
    result: "symbol",
    call: (json: Found, field: string) => stringOrEmpty(member(json, field)),
  },
  json_get_str_path: {
    parameters: [JSON_TEXT, PATH],
    result: "symbol",
    call: (json: Found, path: Path) => stringOrEmpty(valueAt(json, path)),
  },
  json_get_int: {
    parameters: [JSON_TEXT, "symbol"],
    result: "number",
    call: (json: Found, field: string) => integerOrMinusOne(member(json, field)),
  },
  json_get_int_path: {
    parameters: [JSON_TEXT, PATH],
    result: "number",
    call: (json: Found, path: Path) => integerOrMinusOne(valueAt(json, path)),
  },
  json_has_field: {
    parameters: [JSON_TEXT, "symbol"],
    result: "unsigned",
    call: (json: Found, field: string) => member(json, field) !== undefined,
  },
  json_object_has_key: {
    parameters: [JSON_TEXT, PATH, "symbol"],
    result: "unsigned",
    call: (json: Found, path: Path, key: string) => member(valueAt(json, path), key) !== undefined,
  },
  json_array_len: {
    parameters: [JSON_TEXT, PATH],
    result: "unsigned",
    call(json: Found, path: Path) {
      const array = valueAt(json, path);
      return Array.isArray(array) ? array.length : 0;
    },
  },
  json_array_get_str: {
    parameters: [JSON_TEXT, PATH, "unsigned"],
    result: "symbol",
    call: (json: Found, path: Path, index: number) => stringOrEmpty(child(valueAt(json, path), index)),
  },
  json_array_get_field_str: {
    parameters: [JSON_TEXT, PATH, "unsigned", "symbol"],
    result: "symbol",
    call: (json: Found, path: Path, index: number, field: string) =>
      stringOrEmpty(member(child(valueAt(json, path), index), field)),
  },
  json_object_field_int: {
    parameters: [JSON_TEXT, PATH, "symbol", PATH],
    result: "number",
    call: (json: Found, path: Path, key: string, subpath: Path) =>
      integerOrMinusOne(valueAt(member(valueAt(json, path), key), subpath)),
  },
};

/** A relation (json, path, value) with a row for each value at the path that `read` accepts. */
function typed(output: PrimitiveType, read: (value: Json) => Value | undefined): Generator {
  return {
    inputs: [JSON_TEXT, PATTERN],
    outputs: [output],
    rows(json: Found, pattern: Pattern) {
      const rows: Value[][] = [];
      for (const found of valuesAt(json, pattern)) {
        const value = read(found);
        if (value !== undefined) rows.push([value]);
      }
      return rows;
    },
  };
}

/** So that 100.5 neither passes `v <= 100` nor escapes `v > 100`. */
function roundAwayFromZero(value: number): number {
  return clamp(value < 0 ? Math.floor(value) : Math.ceil(value), Number.MAX_SAFE_INTEGER);
}

function typeName(value: Json): string {
  if (value === null) return "null";
  return Array.isArray(value) ? "array" : typeof value;
}

/** Iterative, because the nesting is the attacker's to choose. */
function scalarsWithin(pending: Json[]): Value[][] {
  const rows: Value[][] = [];
  for (const value of pending) {
    if (typeof value !== "object") rows.push([String(value)]);
    else if (value !== null) for (const inner of Object.values(value)) pending.push(inner);
  }
  return rows;
}

export const JSON_GENERATORS: Record<string, Generator> = {
  JsonString: typed("symbol", (value) => (typeof value === "string" ? value : undefined)),
  JsonNumber: typed("number", (value) => (typeof value === "number" ? roundAwayFromZero(value) : undefined)),
  JsonFloat: typed("float", (value) =>
    typeof value === "number" ? clamp(value, Number.MAX_VALUE) : undefined,
  ),
  JsonBool: typed("symbol", (value) => (typeof value === "boolean" ? String(value) : undefined)),
  JsonLength: typed("number", (value) => (Array.isArray(value) ? value.length : undefined)),
  JsonValue: typed("symbol", stringify),
  JsonType: typed("symbol", typeName),
  JsonHas: {
    inputs: [JSON_TEXT, PATTERN],
    outputs: [],
    rows: (json: Found, pattern: Pattern) => (valuesAt(json, pattern).length > 0 ? [[]] : []),
  },
  JsonKey: {
    inputs: [JSON_TEXT, PATTERN],
    outputs: ["symbol"],
    rows: (json: Found, pattern: Pattern) =>
      valuesAt(json, pattern).flatMap((value) =>
        isObject(value) ? Object.keys(value).map((key) => [key]) : [],
      ),
  },
  JsonText: {
    inputs: [JSON_TEXT, PATTERN],
    outputs: ["symbol"],
    rows: (json: Found, pattern: Pattern) => scalarsWithin(looseValuesAt(json, pattern)),
  },
};
