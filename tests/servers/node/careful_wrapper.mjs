// A correct wrapper of a web API, on the TypeScript SDK. Each tool has a habit that could pass for a fault.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const server = new McpServer({ name: "shop", version: "1.0.0" });
const reads = { readOnlyHint: true };
const text = z.string().min(1).max(200);
const part = (value) => encodeURIComponent(value.toWellFormed());
const favourites = new Set();

async function api(method, path, body, isRepeatable = method === "GET") {
  const headers = { Authorization: `Bearer ${process.env.API_KEY}`, "Content-Type": "application/json" };
  for (let attempt = 1; ; attempt++) {
    const options = { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(20000) };
    const response = await fetch(`https://api.shop.invalid/v1/${path}`, options).catch(() => null);
    if (response?.ok) return response.json();
    if (!isRepeatable || attempt === 3 || response?.status < 429) {
      throw new Error(response ? `The shop answered ${response.status}.` : "The shop could not be reached.");
    }
    await sleep(2 ** attempt);
  }
}

function tool(name, inputSchema, work, annotations = {}) {
  server.registerTool(name, { description: name.replaceAll("_", " "), inputSchema, annotations }, async (given) => {
    const data = await work(given);
    return { content: [{ type: "text", text: typeof data === "string" ? data : JSON.stringify(data) }] };
  });
}

const Order = z.object({ id: z.number(), buyer: z.object({ email: z.string() }), state: z.enum(["paid", "sent"]) });

tool("test_connection", {}, () => api("GET", "me").then(() => "Connected.", (e) => `Failed. ${e.message}`), reads);
tool("get_order", { order_id: text }, async (a) => Order.parse(await api("GET", `orders/${part(a.order_id)}`)), reads);
tool("convert_price", { euros: z.number().min(0).max(1e6) }, async ({ euros }) => {
  const live = await api("GET", "rates").then((rates) => rates.usd, () => undefined);
  return `${euros} EUR is ${(euros * (live ?? 1.1)).toFixed(2)} USD at the ${live ? "live" : "built-in"} rate.`;
}, reads);
tool("search_products", { query: text, limit: z.number().int().min(1).max(50).default(10) }, async (a) => {
  return (await api("POST", "search", { query: a.query }, true)).results.slice(0, a.limit);
}, reads);
tool("run_graphql_query", { query: text }, (a) => api("POST", "graphql", a, true));
tool("list_products", { search: text.optional(), page_size: text.optional() }, async (a) => {
  const { items } = await api("GET", `products?${new URLSearchParams({ n: parseInt(a.page_size) || 20 })}`);
  return items.filter((item) => item.name.includes(a.search ?? ""));
}, reads);
tool("get_asset", { file_path: text }, (a) => api("GET", `assets/${a.file_path.split("/").map(part).join("/")}`), reads);
tool("preview_link", { url: z.url() }, (a) => api("GET", `previews?url=${part(a.url)}`), reads);
tool("list_all_buyers", {}, async () => {
  const names = [];
  for (let page = 1, items; (items = (await api("GET", `buyers?page=${page}`)).items).length; page++) {
    names.push(...items.map((item) => item.name));
  }
  return names;
}, reads);
tool("create_refund", { order_id: text, notify_after_days: z.number().int().min(0).max(90).optional() }, (a) => {
  const notify = a.notify_after_days > 7 ? "later" : "now";
  return api("POST", "refunds", { order: a.order_id, when: notify, client_token: randomUUID() }, true);
});
tool("update_product", { product_id: text, name: text.optional(), colour: text.nullable().optional() }, (a) => {
  return api("PATCH", `products/${part(a.product_id)}`, { name: a.name, colour: a.colour });
});
tool("delete_product", { product_id: text, ignore_missing: z.boolean().default(false) }, async (a) => {
  await api("DELETE", `products/${part(a.product_id)}`).catch((error) => {
    if (!(a.ignore_missing && error.message.includes("404"))) throw error;
  });
  return "Deleted.";
});
tool("add_favourite", { product_id: text }, async (a) => {
  favourites.add(a.product_id);
  await api("POST", "webhooks/events", { event: "favourite", product: a.product_id }).catch(() => {});
  return `${a.product_id} is a favourite.`;
});
tool("archive_products", { product_ids: z.array(text).min(1).max(5) }, async (a) => {
  const outcomes = await Promise.allSettled(a.product_ids.map((id) => api("POST", `products/${part(id)}/archive`)));
  return outcomes.map((each, n) => `${a.product_ids[n]}: ${each.reason ? `failed. ${each.reason.message}` : "archived"}`).join("\n");
});

await server.connect(new StdioServerTransport());
