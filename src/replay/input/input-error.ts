import { getSystemErrorMap } from "node:util";
import { messageOf } from "../../datalog/source.js";

export interface Place {
  file: string;
  line?: number | undefined;
}

/** Something wrong with a file or an option. It is printed without a stack, and the exit code is 2. */
export class InputError extends Error {
  override readonly name = "InputError";
  readonly file: string | undefined;
  readonly line: number | undefined;

  constructor(message: string, place?: Place) {
    super(message);
    this.file = place?.file;
    this.line = place?.line;
  }
}

/** For a failure to read or write `file`. */
export function fileError(error: unknown, file: string): InputError {
  if (error instanceof InputError) return error;
  const { errno, syscall } = error as NodeJS.ErrnoException;
  const cause = syscall && errno ? getSystemErrorMap().get(errno)?.[1] : undefined;
  return new InputError(cause ?? messageOf(error), { file });
}

export const NOT_UTF8 = "the file is not UTF-8 text; save it as UTF-8";
