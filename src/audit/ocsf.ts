import { isIP } from "node:net";
import manifest from "../../package.json" with { type: "json" };
import { type AuditOutcome, type AuditRecord, type ReadRecord, isRead, isRelease } from "./record.js";

const SCHEMA_VERSION = "1.8.0";

const API_ACTIVITY = {
  category_uid: 6,
  category_name: "Application Activity",
  class_uid: 6003,
  class_name: "API Activity",
};
const AUTHENTICATION = {
  category_uid: 3,
  category_name: "Identity & Access Management",
  class_uid: 3002,
  class_name: "Authentication",
};

const ACTIVITY_IDS = { Logon: 1, Create: 1, Read: 2, Update: 3, Delete: 4 };
const OTHER = 99;
const ACTIVITIES: Partial<Record<AuditRecord["operation"], keyof typeof ACTIVITY_IDS>> = {
  resolve: "Read",
  broker_serve: "Read",
  export: "Read",
  authentication: "Logon",
  exception_grant: "Create",
  policy_change: "Update",
  tenant_change: "Update",
  credential_set: "Update",
  worker_key_change: "Update",
  key_rotation: "Update",
  exception_revoke: "Delete",
  credential_delete: "Delete",
  cache_invalidate: "Delete",
  revoke: "Delete",
  prune: "Delete",
};

const SEVERITY_IDS = { Informational: 1, Low: 2, Medium: 3 };
const SEVERITIES: Readonly<Record<AuditOutcome, keyof typeof SEVERITY_IDS>> = {
  allowed: "Informational",
  brokered: "Low",
  excepted: "Low",
  failed: "Low",
  advisory: "Medium",
  denied: "Medium",
  forbidden: "Medium",
};

/** The record as an event of the Open Cybersecurity Schema Framework. `cursor` resumes a listing after it. */
export function ocsfEvent(record: AuditRecord, cursor?: string): object {
  const { time, request_id, operation, outcome, code, name, client, writer, seq, ...rest } = record;
  const isLogon = operation === "authentication";
  const eventClass = isLogon ? AUTHENTICATION : API_ACTIVITY;
  const activity = ACTIVITIES[operation];
  const activity_id = activity ? ACTIVITY_IDS[activity] : OTHER;
  const reason = typeof record.detail?.reason === "string" ? record.detail.reason : undefined;
  const user = { name: client };
  const service = { name: "keyward" };
  return {
    ...eventClass,
    activity_id,
    activity_name: activity ?? operation,
    type_uid: eventClass.class_uid * 100 + activity_id,
    time: Date.parse(time),
    message: `${[operation, name].join(" ").trim()} by ${client}: ${outcome}`,
    severity_id: SEVERITY_IDS[SEVERITIES[outcome]],
    severity: SEVERITIES[outcome],
    ...(isRelease(outcome) ? { status_id: 1, status: "Success" } : { status_id: 2, status: "Failure" }),
    status_code: code ?? outcome,
    status_detail: reason,
    ...controlOf(outcome),
    metadata: {
      version: SCHEMA_VERSION,
      product: { name: "keyward", vendor_name: "keyward", version: manifest.version },
      profiles: ["security_control"],
      uid: `${writer}:${seq}`,
      correlation_uid: request_id,
      log_name: writer,
      original_time: time,
    },
    src_endpoint: sourceOf(record),
    ...(isLogon
      ? { user, service }
      : { actor: { user }, api: { operation, service, request: { uid: request_id } }, resources: resourcesOf(record) }),
    policy: isRead(record) ? { uid: record.policy_digest, name: record.rules.join(", ") || undefined } : undefined,
    unmapped: { outcome, seq, ...rest, cursor },
  };
}

/** An error is no decision of the control, so it has neither action. */
function controlOf(outcome: AuditOutcome): object {
  if (outcome === "failed") return { action_id: 0, disposition_id: 27, disposition: "Error" };
  if (!isRelease(outcome)) return { action_id: 2, action: "Denied", disposition_id: 2, disposition: "Blocked" };
  const disposition =
    outcome === "advisory"
      ? { disposition_id: 17, disposition: "Logged" }
      : { disposition_id: 1, disposition: "Allowed" };
  return { action_id: 1, action: "Allowed", ...disposition };
}

/** The schema requires an endpoint, and a command on the server's machine has no address. */
function sourceOf(record: AuditRecord): object {
  const address = isRead(record) ? record.client_address : record.detail?.address;
  const ip = typeof address === "string" && isIP(address) ? address : undefined;
  return { name: record.client, ip, zone: (record as Partial<ReadRecord>).client_region ?? undefined };
}

function resourcesOf(record: AuditRecord): object[] | undefined {
  if (!isRead(record)) return record.name === "" ? undefined : [{ name: record.name }];
  const { name, refs, home_region } = record;
  return (refs.length > 0 ? refs : [undefined]).map((uid) => ({ type: "secret", name, uid, data: { home_region } }));
}
