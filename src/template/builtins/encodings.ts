import { escapeUriComponent } from "../../core/text.js";
import type { Budget } from "../budget.js";
import { TemplateFault } from "../fault.js";

const LONE_SURROGATE = /\p{Surrogate}/gu;

/** Escapes all but letters, digits and `-._~`. */
export function percentEncode(text: string, budget: Budget): string {
  budget.spend(text.length);
  return escapeUriComponent(text.replace(LONE_SURROGATE, "\ufffd"));
}

export function encodeBase64(text: string, budget: Budget): string {
  budget.text(Math.ceil(Buffer.byteLength(text) / 3) * 4);
  return Buffer.from(text).toString("base64");
}

/** Takes the URL-safe alphabet, line breaks and missing padding too. */
export function decodeBase64(text: string, budget: Budget): string {
  budget.text(text.length);
  const digits = text.replace(/\s+/g, "").replace(/==?$/, "");
  if (/[^\w+/-]/.test(digits) || digits.length % 4 === 1) throw new TemplateFault("The text is not base64.");
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(Buffer.from(digits, "base64"));
  } catch {
    throw new TemplateFault(
      "The base64 holds bytes that are not UTF-8 text.",
      "Pass it on encoded, and decode it in the tool.",
    );
  }
}
