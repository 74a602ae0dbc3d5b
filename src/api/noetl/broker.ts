import { BROKER_PATH, brokerRequestSchema } from "../../residency/wire.js";
import { type Route, route } from "../route.js";
import { envelope, time } from "../shapes.js";

export const brokerRoute: Route = route({
  method: "POST",
  path: BROKER_PATH,
  summary: "Broker a secret for another region's keyward, sealed to its final recipient",
  roles: ["peer"],
  body: brokerRequestSchema,
  reply: envelope.extend({ expires_at: time.optional() }),
  handle: ({ caller, body }, { services }) => services.keychain.serveBroker(body, caller),
});
