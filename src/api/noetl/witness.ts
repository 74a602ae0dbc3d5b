import { WITNESS_PATH, witnessReplySchema, witnessRequestSchema } from "../../audit/witness/wire.js";
import { type Route, route } from "../route.js";

export const witnessRoute: Route = route({
  method: "POST",
  path: WITNESS_PATH,
  summary: "Keep and countersign a checkpoint of another region's audit log, and list the last ones held",
  roles: ["peer"],
  body: witnessRequestSchema,
  reply: witnessReplySchema,
  handle({ caller, body }, { services: { audit, keychain } }) {
    const { region } = keychain.policy();
    return audit.evidence.keeper.serve(body, caller.name, typeof region === "string" ? region : "");
  },
});
