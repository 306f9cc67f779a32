/** A request that the desk turns down. Staff are shown the message, and `status` is HTTP's. */
export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}
