// Correct tools with rich types: `zod_tools.mjs v3|v4 [--bugs] [--habits]`.

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";

const { z } = await import(`zod/${process.argv[2]}`);
const server = new McpServer({ name: "rich", version: "1.0.0" });
const annotations = { destructiveHint: false };
const tool = (name, inputSchema, run = () => "Done.") =>
  server.registerTool(name, { description: name, inputSchema, annotations }, async (given) => ({
    content: [{ type: "text", text: run(given) }],
  }));

const tree = z.lazy(() => z.object({ label: z.string(), children: z.array(tree).optional() }));
const cat = z.object({ kind: z.literal("cat"), lives: z.number().int().min(1).max(9).default(9) });
const dog = z.object({ kind: z.literal("dog"), tricks: z.array(z.string()).max(3) }).strict();

tool("unions", { pet: z.discriminatedUnion("kind", [cat, dog]), age: z.union([z.number(), z.string()]).nullish() });
tool("recursion", { tree });
tool("containers", { pair: z.tuple([z.number(), z.string()]), counts: z.record(z.string(), z.number().int()) });
tool("formats", {
  moment: z.string().datetime(),
  day: z.string().date(),
  id: z.string().uuid(),
  link: z.string().url(),
  email: z.string().email(),
});
tool("constraints", {
  code: z.string().regex(/^[A-Z]{2}-\d{3}$/),
  share: z.number().gt(0).lt(1).default(0.5),
  step: z.number().multipleOf(0.1).optional(),
  words: z.string().trim().min(2).max(8).optional(),
  count: z.coerce.number().optional(),
  even: z.number().refine((number) => number % 2 === 0, "It must be even").optional(),
});
tool("refusals", { words: z.string() }, ({ words }) => {
  if (!words) throw new Error("Give some words.");
  return words;
});

if (process.argv.includes("--bugs")) {
  tool("initial", { words: z.string() }, ({ words }) => words[0].toUpperCase());
  tool("rule", { width: z.number().int() }, ({ width }) => "-".repeat(width).slice(0, 80));
  tool("round", { digits: z.number().int() }, ({ digits }) => Math.PI.toFixed(digits));
}

if (process.argv.includes("--habits")) {
  tool("root_union", z.discriminatedUnion("kind", [cat, dog]));
  tool("unflagged", { table: z.string() }, ({ table }) => `Error: no such table: ${table}`);
  const shapes = { inputSchema: { depth: z.number() }, outputSchema: { tree: z.string() }, annotations };
  server.registerTool("wrong_output", shapes, () => ({ content: [], structuredContent: { tree: [] } }));
}

await server.connect(new StdioServerTransport());
