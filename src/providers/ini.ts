/** Values by key. A key that is indented below another has that key and a dot in front, as in `sts.endpoint_url`. */
export type IniSection = ReadonlyMap<string, string>;

/** The files of `aws`, `gcloud` and `az`, in Python's INI dialect. Comments and quotes around a value are dropped. */
export function parseIni(text: string): Map<string, IniSection> {
  const sections = new Map<string, Map<string, string>>();
  let section: Map<string, string> | undefined;
  let parent: { key: string; indent: number } | undefined;
  for (const line of text.split(/[\r\n]/)) {
    const content = line.trim();
    if (content.startsWith("[") && content.includes("]")) {
      const name = content.slice(1, content.indexOf("]")).replace(/["']/g, "").trim().replace(/\s+/g, " ");
      sections.set(name, (section = sections.get(name) ?? new Map<string, string>()));
      parent = undefined;
      continue;
    }
    const separator = content.search(/[=:]/);
    if (separator < 1 || /^[#;]/.test(content)) continue;
    const key = content.slice(0, separator).trim().toLowerCase();
    const value = content
      .slice(separator + 1)
      .replace(/\s[#;].*/, "")
      .trim()
      .replace(/^(["'])(.*)\1$/, "$2");
    const indent = line.search(/\S/);
    if (parent && indent > parent.indent) section?.set(`${parent.key}.${key}`, value);
    else if (value === "") parent = { key, indent };
    else {
      section?.set(key, value);
      parent = undefined;
    }
  }
  return sections;
}
