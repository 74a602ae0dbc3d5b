import type { AuthenticationV1Api, BatchV1Api, CoreV1Api } from "@kubernetes/client-node";
import { KeywardError } from "../../../core/errors.js";
import { retry } from "../../../core/retry.js";
import { ProviderFailure } from "../../../providers/failure.js";
import { findCluster } from "../../../providers/k8s/cluster.js";
import { type ClusterConnection, connect } from "../../../providers/k8s/connection.js";
import { type HttpReply, errorObject } from "../../../providers/runtime/http.js";
import { type FailureKind, failure } from "../../machine/outcome.js";
import { withDeadline } from "../deadline.js";
import { ToolError, configError, connectionError } from "../errors.js";
import type { JobsSettings } from "./settings.js";

const REQUEST_TIMEOUT_MS = 15_000;
const RETRIES = { attempts: 8, pauseMs: 50, maxPauseMs: 1_000 };
const NEVER = new AbortController().signal;
const SETTINGS_HINT = "Check the cluster and the login under `jobs` in the configuration; see docs/tools/container.md.";

interface Apis {
  readonly batch: BatchV1Api;
  readonly core: CoreV1Api;
  readonly authentication: AuthenticationV1Api;
}

/** The API server's answer to a request that it did not carry out. */
export class ApiRefusal extends ToolError {
  constructor(
    readonly status: number,
    action: string,
    said: string,
    /** The `reason` of its Status object, such as `AlreadyExists`. */
    readonly reason: unknown,
  ) {
    const [kind, hint] = classOf(status);
    super(failure(kind, `K8S_${status}`, `Kubernetes refused to ${action} (${status})${said}.`, hint));
  }
}

/** For `catch`: turns a refusal with this status or reason into undefined. */
export function unless(expected: number | "AlreadyExists"): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof ApiRefusal && (error.status === expected || error.reason === expected)) return undefined;
    throw error;
  };
}

/** The operator's cluster, under keyward's own login. */
export class JobCluster {
  #connection: Promise<ClusterConnection> | undefined;
  #user: string | undefined;

  constructor(readonly settings: JobsSettings) {}

  /** `action` completes "refused to". A request with a secret is `confidential`, since an answer may quote it. */
  async request<T>(
    action: string,
    work: (apis: Apis) => Promise<T>,
    { signal = NEVER, confidential = false }: { signal?: AbortSignal; confidential?: boolean } = {},
  ): Promise<T> {
    const refusal = (reply: HttpReply): ApiRefusal => {
      const { message, reason } = errorObject(reply);
      const said = typeof message === "string" && !confidential ? `: ${message.replace(/\.$/, "")}` : "";
      return new ApiRefusal(reply.status, action, said, reason);
    };
    const send = async (bounded: AbortSignal): Promise<T> => {
      const connection = await this.#connect();
      const { BatchV1Api, CoreV1Api, AuthenticationV1Api } = connection.sdk;
      const configuration = connection.configure(bounded, refusal);
      const apis = {
        batch: new BatchV1Api(configuration),
        core: new CoreV1Api(configuration),
        authentication: new AuthenticationV1Api(configuration),
      };
      return work(apis).catch((error: unknown) => {
        throw connectionError(error, "the Kubernetes API server");
      });
    };
    const deadline = { signal, ms: REQUEST_TIMEOUT_MS, what: "A request to Kubernetes", code: "CONN_TIMEOUT" };
    return withDeadline(deadline, (bounded) =>
      send(bounded).catch((error: unknown) => {
        unless(401)(error);
        // A token from a kubeconfig's plug-in may run out before a Job does.
        this.#connection = undefined;
        return send(bounded);
      }),
    );
  }

  /** A request that is safe to repeat. It is tried again after a conflict, as over a quota's counter, or while the server is busy. */
  change<T>(action: string, work: (apis: Apis) => Promise<T>, options?: { confidential: boolean }): Promise<T> {
    const retryIf = (error: unknown): boolean =>
      error instanceof ApiRefusal && error.failure.retryable && error.reason !== "AlreadyExists";
    return retry(() => this.request(action, work, options), { ...RETRIES, retryIf });
  }

  /** The user name that the cluster gives keyward's login. */
  async user(signal: AbortSignal): Promise<string | undefined> {
    const review = ({ authentication }: Apis): Promise<string | undefined> =>
      authentication.createSelfSubjectReview({ body: {} }).then(({ status }) => status?.userInfo?.username);
    return (this.#user ??= await this.request("say who keyward is", review, { signal }));
  }

  #connect(): Promise<ClusterConnection> {
    return (this.#connection ??= this.#open().catch((error: unknown) => {
      this.#connection = undefined;
      if (!(error instanceof KeywardError || error instanceof ProviderFailure)) throw error;
      throw configError(`The cluster for Jobs cannot be used: ${error.message}`, SETTINGS_HINT);
    }));
  }

  async #open(): Promise<ClusterConnection> {
    const cluster = findCluster(this.settings);
    if (cluster instanceof KeywardError) throw cluster;
    return connect(cluster, { token: this.settings.token, connection: { ca: this.settings.ca?.read().revealText() } });
  }
}

function classOf(status: number): [FailureKind, hint: string] {
  if (status === 401) return ["auth", SETTINGS_HINT];
  if (status === 403) return ["auth", "Check the namespace's quota, and keyward's Role; see docs/tools/container.md."];
  if (status === 404) return ["not_found", "Check that the namespace exists."];
  if (status === 409 || status === 429) return ["rate_limit", "Run fewer Jobs at once."];
  if (status >= 500) return ["server_error", "Check the health of the cluster."];
  return ["schema", "Correct the field that the message names."];
}
