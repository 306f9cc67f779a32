/**
 * `{ ...base, ...fields }` for paths that run at every step. On Node 20, a spread that is followed by a new key
 * makes a fresh hidden class each time, which costs twenty times as much and slows whoever reads the result.
 */
export const withFields = <Base extends object | undefined, Fields extends object>(
  base: Base,
  fields: Fields,
): Omit<NonNullable<Base>, keyof Fields> & Fields => Object.assign({}, base, fields) as never;
