import * as z from "zod";
import { apiShape } from "../api/settings.js";
import { auditSettings } from "../audit/settings.js";
import { type SettingsContext, regionName } from "../core/settings.js";
import { schedulesSettings } from "../engine/schedules/settings.js";
import { engineSettings } from "../engine/settings.js";
import { generationSettings } from "../engine/tools/generate/settings.js";
import { jobsSettings } from "../engine/tools/jobs/settings.js";
import { keychainShape } from "../keychain/settings.js";
import type { ProviderType } from "../providers/provider.js";
import { providersSettings } from "../providers/settings.js";
import { residencyShape } from "../residency/settings.js";
import { storeSettings } from "../store/settings.js";

export type Settings = z.output<ReturnType<typeof configSchema>>;

/** The whole configuration. Each room describes its own keys. */
// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- The settings' type is inferred from it.
export function configSchema(context: SettingsContext, providerTypes?: readonly ProviderType[]) {
  return z.strictObject({
    region: regionName.optional().describe("This server's region. Default: KEYWARD_REGION, else NOETL_SERVER_REGION."),
    ...apiShape(context),
    ...storeSettings(context),
    providers: providersSettings(context, providerTypes),
    ...keychainShape(context),
    ...residencyShape(context),
    audit: auditSettings(context),
    engine: engineSettings(context).describe("How playbooks run."),
    schedules: schedulesSettings,
    generation: generationSettings(context),
    jobs: jobsSettings(context),
  });
}
