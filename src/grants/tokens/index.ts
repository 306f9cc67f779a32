export { GrantError } from "../../errors.js";
export type { Credentials as TokenSource, TokenRequest } from "../credentials.js";
export { type TokenExchangeOptions, tokenExchange } from "./exchange.js";
export { type TokenMinterOptions, tokenMinter } from "./mint.js";
export {
  type TokenVerifier,
  type TokenVerifierOptions,
  tokenVerifier,
  type VerifiedToken,
} from "./verify.js";
