import { once } from "node:events";
import { createServer as createHttpServer, request as requestHttp } from "node:http";
import { type SecureServerOptions, connect as connectHttp2, createSecureServer } from "node:http2";
import { type AddressInfo, type Socket, connect, createServer } from "node:net";
import { onTestFinished } from "vitest";

/** Passes a loopback port's traffic on, and keeps every byte of it. It closes when the test ends. */
export async function recordingProxy(targetPort: number) {
  const streams: Buffer[][] = [];
  const sockets: Socket[] = [];
  const server = createServer((near) => {
    const far = connect(targetPort, "127.0.0.1");
    for (const [from, to] of [
      [near, far],
      [far, near],
    ] as const) {
      const chunks: Buffer[] = [];
      streams.push(chunks);
      sockets.push(from.setNoDelay());
      from.on("data", (chunk) => chunks.push(chunk)).on("error", () => to.destroy());
      from.pipe(to);
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return { port: (server.address() as AddressInfo).port, bytes: () => Buffer.concat(streams.flat()) };
}

/** Ends TLS in front of a plain gRPC server, and refuses calls that lack the bearer token, as Temporal Cloud does. */
export async function grpcGateway(target: string, token: string, tls: SecureServerOptions) {
  const far = connectHttp2(`http://${target}`);
  const server = createSecureServer(tls).on("stream", (stream, headers) => {
    stream.on("error", () => undefined);
    if (headers.authorization !== `Bearer ${token}`) {
      return stream.respond({ "content-type": "application/grpc", "grpc-status": "16" }, { endStream: true });
    }
    const request = far.request({ ...headers, ":scheme": "http" }).on("error", () => stream.close());
    let trailers = {};
    request.on("trailers", (received) => (trailers = received));
    request.on("response", (reply) => {
      if (stream.destroyed) return;
      if ("grpc-status" in reply) return stream.respond(reply, { endStream: true });
      stream.respond(reply, { waitForTrailers: true });
      request.pipe(stream.on("wantTrailers", () => stream.sendTrailers(trailers)));
    });
    stream.on("close", () => request.close(8)).pipe(request);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    far.destroy();
  });
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** An HTTP proxy that sends every request to one loopback port, whatever host was asked for, and notes the hosts. */
export async function forwardProxy(targetPort: number) {
  const asked: string[] = [];
  const logins: (string | undefined)[] = [];
  const sockets: Socket[] = [];
  const server = createHttpServer((incoming, response) => {
    const { host, pathname: path } = new URL(incoming.url!);
    asked.push(`${incoming.method} ${host}`);
    const onward = { host: "127.0.0.1", port: targetPort, path, method: incoming.method, headers: incoming.headers };
    incoming.pipe(requestHttp(onward, (reply) => reply.pipe(response.writeHead(reply.statusCode!, reply.headers))));
  });
  server.on("connection", (socket) => sockets.push(socket));
  server.on("connect", (incoming, near) => {
    asked.push(`CONNECT ${incoming.url}`);
    logins.push(incoming.headers["proxy-authorization"]);
    const far = connect(targetPort, "127.0.0.1", () => near.write("HTTP/1.1 200 OK\r\n\r\n"));
    sockets.push(far.on("error", () => near.destroy()));
    near
      .on("error", () => far.destroy())
      .pipe(far)
      .pipe(near);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  const { port } = server.address() as AddressInfo;
  return { port, address: `127.0.0.1:${port}`, asked, logins };
}
