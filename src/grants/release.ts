import { GrantError } from "../errors.js";
import { isScalar } from "./constraints.js";
import { ID_PUNCTUATION, longestId } from "./id-pattern.js";
import { dereference, type JsonSchema, propertiesOf, schemasIn } from "./json-schema.js";
import { isRecord } from "./registry.js";

const MAX_ID_LENGTH = 64;
const MAX_ITEMS = 100;

function refuse(field: string, problem: string): GrantError {
  return new GrantError(
    "invalid_grant",
    `release needs findings with no free text, but ${field} ${problem}.`,
    { field },
  );
}

/** zod bounds every integer by the safe range, which says nothing about the findings. */
function isBound(value: unknown): boolean {
  return typeof value === "number" && Math.abs(value) < Number.MAX_SAFE_INTEGER;
}

function checkString(schema: JsonSchema, field: string): void {
  const lengths = [schema, ...schemasIn(schema.allOf)].flatMap(({ pattern }) =>
    typeof pattern === "string" ? (longestId(pattern) ?? []) : [],
  );
  if (lengths.length === 0) {
    throw refuse(
      field,
      `is a string with no pattern of the form ^...$ that allows only letters, digits and ${ID_PUNCTUATION}`,
    );
  }
  if (
    Math.min(...lengths, typeof schema.maxLength === "number" ? schema.maxLength : Infinity) > MAX_ID_LENGTH
  ) {
    throw refuse(field, `may be longer than ${MAX_ID_LENGTH} characters; give it a maximum length`);
  }
}

/** Throws, naming the field, unless `root` admits only enums, booleans, bounded numbers and short patterned ids. */
export function assertNoFreeText(root: JsonSchema): void {
  const visit = (schema: unknown, field: string, followed: readonly unknown[]): void => {
    if (!isRecord(schema)) throw refuse(field, "may be anything");
    if (schema.$ref !== undefined) {
      if (followed.includes(schema.$ref)) throw refuse(field, "is recursive, or refers to an unknown schema");
      // Keywords beside a reference count for nothing in older drafts.
      return visit(dereference({ $ref: schema.$ref }, root), field, [...followed, schema.$ref]);
    }
    if (Array.isArray(schema.enum) || isScalar(schema.const)) return;
    const branches = schema.anyOf ?? schema.oneOf;
    if (schema.type === undefined && Array.isArray(branches)) {
      for (const branch of branches) visit(branch, field, followed);
      return;
    }
    for (const type of [schema.type].flat()) {
      if (type === "string") {
        checkString(schema, field);
      } else if (type === "number" || type === "integer") {
        const hasLow = isBound(schema.minimum) || isBound(schema.exclusiveMinimum);
        const hasHigh = isBound(schema.maximum) || isBound(schema.exclusiveMaximum);
        if (!hasLow || !hasHigh) throw refuse(field, "is a number without both a minimum and a maximum");
      } else if (type === "array") {
        const listed = [schema.prefixItems, schema.items].filter(Array.isArray).flat();
        for (const item of listed) visit(item, `${field}[*]`, followed);
        const most = schema.items === false ? listed.length : schema.maxItems;
        if (typeof most !== "number" || most > listed.length) {
          visit(Array.isArray(schema.items) ? schema.additionalItems : schema.items, `${field}[*]`, followed);
        }
        if (typeof most !== "number" || most > MAX_ITEMS) {
          throw refuse(field, `may have more than ${MAX_ITEMS} items; give it a maximum length`);
        }
      } else if (type === "object") {
        for (const [key, member] of Object.entries(propertiesOf(schema)))
          visit(member, `${field}.${key}`, followed);
        if (schema.additionalProperties !== false || schema.patternProperties !== undefined) {
          throw refuse(field, "may have keys that it does not list; set additionalProperties to false");
        }
      } else if (type !== "boolean" && type !== "null") {
        throw refuse(field, "may be anything");
      }
    }
  };
  visit(root, "output", []);
}
