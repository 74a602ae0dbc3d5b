import { Command, InvalidArgumentError, Option } from "commander";

/** A subcommand whose help ends with its examples. */
export function command(name: string, description: string, ...examples: [string, ...string[]]): Command {
  const heading = examples.length > 1 ? "Examples" : "Example";
  return new Command(name)
    .description(description)
    .addHelpText("after", `\n${heading}:\n${examples.map((example) => `  ${example}`).join("\n")}`);
}

export function jsonOption(): Option {
  return new Option("--json", "print JSON");
}

/** A repeatable option. It yields the values in order, or undefined when it was not given. */
export function listOption(flags: string, description: string): Option {
  return new Option(flags, description).argParser((value, earlier: string[] | undefined) => [
    ...(earlier ?? []),
    value,
  ]);
}

/** A repeatable `KEY=VALUE` option. It yields a record of strings, or undefined when it was not given. */
export function pairsOption(flags: string, description: string): Option {
  return new Option(flags, description).argParser((pair, earlier: Record<string, string> | undefined) => {
    const equals = pair.indexOf("=");
    if (equals < 1) throw new InvalidArgumentError("Write a name, then =, then the value.");
    return { ...earlier, [pair.slice(0, equals)]: pair.slice(equals + 1) };
  });
}

export function setOption(): Option {
  return pairsOption("--set <key=value>", "set a workload value (repeatable)");
}

export function positiveInteger(text: string): number {
  if (!/^[1-9]\d{0,14}$/.test(text)) throw new InvalidArgumentError("Give a whole number above zero.");
  return Number(text);
}
