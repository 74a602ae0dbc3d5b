import { missingSetting } from "../failure.js";
import type { Routing, Target } from "../provider.js";
import { type Reference, badReference, checked, oneVersion } from "../reference.js";

const RESOURCE_NAME = /^projects\/([^/]*)(?:\/locations\/([^/]*))?\/secrets\/([^/]*)(?:\/versions\/([^/]*))?$/;
export const PROJECT = /^([a-z0-9][a-z0-9.-]{0,252}:)?[a-z0-9][a-z0-9-]{0,62}$/i;
const GOOGLE_LOCATION = /^([a-z]+-[a-z]+\d+|us|eu)$/;

export interface GoogleNameSettings {
  readonly project?: string;
  readonly project_numbers?: Readonly<Record<string, string>>;
  readonly regional?: boolean;
  readonly location?: string;
  readonly endpoint?: string;
}

export interface GoogleTarget extends Target {
  /** The resource name of the version. */
  readonly resource: string;
  readonly version: string;
}

/** `<secret>` or `projects/<project>[/locations/<location>]/secrets/<secret>[/versions/<version>]`. */
export function parseName(reference: Reference, settings: GoogleNameSettings, routing: Routing): GoogleTarget {
  const written = partsOf(reference);
  const project = (written.project ?? settings.project)?.toLowerCase();
  const location = written.location ?? routedLocation(settings, routing);
  const isRegional = location !== undefined && location !== "global";
  const nameIn = (id: string): string =>
    `projects/${id}${isRegional ? `/locations/${location}` : ""}/secrets/${written.secret}`;
  const endpoint = settings.endpoint ?? `https://secretmanager.${isRegional ? `${location}.rep.` : ""}googleapis.com`;
  const common = { endpoint, version: written.version, region: isRegional ? written.location : undefined };
  if (project === undefined) {
    const hint =
      "Set the provider's `project` or GOOGLE_CLOUD_PROJECT, or write `projects/<project>/secrets/<secret>`.";
    const fault = missingSetting("No Google Cloud project is known.", hint);
    return { ...common, canonical: written.secret, resource: written.secret, ambiguity: "it names no project", fault };
  }
  const isNumber = /^\d+$/.test(project);
  const id = isNumber ? settings.project_numbers?.[project]?.toLowerCase() : project;
  const isUnknownPlace = isRegional && settings.endpoint === undefined && !GOOGLE_LOCATION.test(location);
  const hint = `Set \`regions.${String(routing.region)}.location\`, or \`regional: false\`, in the provider's settings.`;
  return {
    ...common,
    canonical: nameIn(id ?? project),
    // A rule on the plain name must hold when an entry's region makes that name regional.
    aliases: isRegional ? [`projects/${id ?? project}/secrets/${written.secret}`] : [],
    ambiguity: id === undefined ? "it names its project by a number that `project_numbers` does not list" : undefined,
    resource: `${nameIn(project)}/versions/${written.version}`,
    fault: isUnknownPlace ? missingSetting(`${location} is not a Google Cloud location.`, hint) : undefined,
  };
}

function routedLocation({ regional, location }: GoogleNameSettings, { region, explicit }: Routing): string | undefined {
  return explicit && regional !== false ? (location ?? region) : undefined;
}

function partsOf({ name, version }: Reference): {
  project?: string;
  location?: string;
  secret: string;
  version: string;
} {
  const match = name.includes("/") ? RESOURCE_NAME.exec(name) : [name, undefined, undefined, name];
  if (!match) throw badReference("is neither a secret's name nor `projects/<project>/secrets/<secret>`");
  const [, project, location, secret = "", versionInName] = match;
  return {
    project: project === undefined ? undefined : checked(project, PROJECT, "project"),
    location:
      location === undefined ? undefined : checked(location.toLowerCase(), /^[a-z][a-z0-9-]{0,62}$/, "location"),
    secret: checked(secret, /^[\w-]{1,255}$/, "secret name"),
    version: checked(oneVersion(version, versionInName) ?? "latest", /^[\w-]{1,63}$/, "version"),
  };
}
