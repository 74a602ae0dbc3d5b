// A stand-in for a shop's API, with OAuth client credentials and pages of orders: node shop.mjs [PORT]
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

const PAGE_SIZE = 50;
const ORDERS_PER_DAY = new Map(Object.entries({ acme: 120, globex: 130, initech: 40 }));
const PRODUCTS = ["anvil", "magnet", "rope"];
const tokens = new Set();

/** Totals are spelt for people, and only globex has one with a thousands separator. */
function order(tenant, day, index) {
  const total = tenant === "globex" && index === 70 ? 1250 : 10 + index / 4;
  return {
    id: Number(day.replaceAll("-", "")) * 1000 + index,
    product: PRODUCTS[index % PRODUCTS.length],
    total: total.toLocaleString("en", { minimumFractionDigits: 2 }),
  };
}

async function answer(request) {
  const { pathname, searchParams } = new URL(request.url, "http://shop");
  if (pathname === "/oauth/token") {
    const form = new URLSearchParams(await text(request));
    if (form.get("client_secret") !== process.env.SHOP_SECRET) return [401, { error: "invalid_client" }];
    const token = randomUUID();
    tokens.add(`Bearer ${token}`);
    return [200, { access_token: token, token_type: "Bearer", expires_in: 3600 }];
  }
  if (!tokens.has(request.headers.authorization)) return [401, { error: "invalid_token" }];
  const tenant = /^\/tenants\/(\w+)\/orders$/.exec(pathname)?.[1];
  const [count, day] = [ORDERS_PER_DAY.get(tenant), searchParams.get("day")];
  if (!count || !day) return [404, { error: "no such tenant or day" }];
  const page = Number(searchParams.get("page") ?? 1);
  const all = Array.from({ length: count }, (_, index) => order(tenant, day, index));
  const orders = all.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
  return [200, { orders, next_page: page * PAGE_SIZE < count ? page + 1 : null }];
}

const server = createServer(async (request, response) => {
  const [status, body] = await answer(request);
  console.log(status, request.method, request.url);
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
});
server.listen(Number(process.argv[2] ?? 8091), "127.0.0.1", () => {
  console.log(`The shop is at http://127.0.0.1:${server.address().port}`);
});
