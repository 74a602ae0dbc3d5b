import type { TestFailure, TestResult } from "../../app/playbook-test/index.js";
import { printable } from "../terminal.js";

const MOST_FAILURES_SHOWN = 20;

/** Why a case failed, as lines of plain text. */
export function explanation({ file, failures, output }: TestResult): string[] {
  const linesOf = ({ line, message, expected, actual }: TestFailure): string[] => [
    `${file}:${line}: ${message}`,
    ...(expected === undefined ? [] : [`  expected: ${expected}`, `  actual:   ${String(actual)}`]),
  ];
  const left = failures.length - MOST_FAILURES_SHOWN;
  return [
    ...failures.slice(0, MOST_FAILURES_SHOWN).flatMap(linesOf),
    ...(left > 0 ? [`There are ${left} more differences.`] : []),
    ...(output === undefined
      ? []
      : [
          "Its output ended with:",
          ...output
            .trimEnd()
            .split("\n")
            .map((line) => `  ${line}`),
        ]),
  ];
}

/** JUnit XML, with a suite for each file. */
export function junit(results: readonly TestResult[]): string {
  const files = [...new Set(results.map(({ file }) => file))];
  const suites = files.flatMap((file) => {
    const own = results.filter((result) => result.file === file);
    return [`  <testsuite name="${xml(file)}" ${totals(own)}>`, ...own.map(testCase), "  </testsuite>"];
  });
  const head = ['<?xml version="1.0" encoding="UTF-8"?>', `<testsuites name="keyward" ${totals(results)}>`];
  return [...head, ...suites, "</testsuites>", ""].join("\n");
}

function testCase(result: TestResult): string {
  const { file, name, failures } = result;
  const start = `    <testcase classname="${xml(file)}" name="${xml(name)}" file="${xml(file)}" time="${seconds([result])}"`;
  if (!failures[0]) return `${start}/>`;
  const { message, expected, actual } = failures[0];
  const summary = expected === undefined ? message : `${message}: expected ${expected}, got ${String(actual)}`;
  const failure = `<failure message="${xml(summary)}">${xml(explanation(result).join("\n"))}</failure>`;
  return `${start}>\n      ${failure}\n    </testcase>`;
}

function totals(results: readonly TestResult[]): string {
  const failed = results.filter(({ passed }) => !passed).length;
  return `tests="${results.length}" failures="${failed}" errors="0" time="${seconds(results)}"`;
}

function seconds(results: readonly TestResult[]): string {
  return (results.reduce((sum, { duration_ms: ms }) => sum + ms, 0) / 1000).toFixed(3);
}

/** XML cannot hold control characters or U+FFFE and U+FFFF, even as references. */
function xml(text: string): string {
  return printable(text)
    .replace(/[\ufffe\uffff]/g, "\ufffd")
    .replace(/[<>&"]/g, (character) => `&#${character.charCodeAt(0)};`);
}
