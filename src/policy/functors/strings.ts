/** Unlike `toLowerCase`, it keeps the length and never turns another letter, such as the Kelvin sign, into ASCII. */
export function asciiLower(text: string): string {
  return text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
}
