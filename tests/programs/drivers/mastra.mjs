// A Mastra agent with every kind of memory, and tracing. Its model and embedder are stand-ins.
import { Mastra } from "@mastra/core";
import { Agent } from "@mastra/core/agent";
import { createStep, createWorkflow } from "@mastra/core/workflows";
import { LibSQLStore, LibSQLVector } from "@mastra/libsql";
import { Memory } from "@mastra/memory";
import { MastraStorageExporter, Observability } from "@mastra/observability";
import { PgVector, PostgresStore, PostgresStoreVNext } from "@mastra/pg";
import { z } from "zod";
import { serve } from "./serve.mjs";

// `flavour` is "events" for PostgreSQL's newer tables of traces, or else the URL of libSQL's vectors.
const [url, flavour] = process.argv.slice(2);
const connection = { id: "store", connectionString: url };
const [storage, vector] = url.startsWith("file:")
  ? [new LibSQLStore({ id: "store", url }), new LibSQLVector({ id: "vectors", url: flavour })]
  : [
      flavour === "events"
        ? new PostgresStoreVNext({ ...connection, observability: { connectionString: url } })
        : new PostgresStore(connection),
      new PgVector(connection),
    ];

const model = {
  specificationVersion: "v2",
  provider: "stand-in",
  modelId: "echo",
  supportedUrls: {},
  doGenerate: async ({ prompt }) => ({
    content: [{ type: "text", text: `You said ${prompt.at(-1).content[0].text}` }],
    finishReason: "stop",
    usage: { inputTokens: 1, outputTokens: 1, totalTokens: 2 },
    warnings: [],
  }),
};
const embedder = {
  specificationVersion: "v2",
  provider: "stand-in",
  modelId: "constant",
  maxEmbeddingsPerCall: 100,
  doEmbed: async ({ values }) => ({ embeddings: values.map(() => [1, 2, 3]) }),
};
const memory = new Memory({
  storage,
  vector,
  embedder,
  options: {
    semanticRecall: { topK: 1, messageRange: 0, scope: "thread" },
    workingMemory: { enabled: true, scope: "resource" },
  },
});
const agent = new Agent({ id: "agent", name: "agent", instructions: "Repeat.", model, memory });
const text = { inputSchema: z.object({ text: z.string() }), outputSchema: z.object({ text: z.string() }) };
const workflow = createWorkflow({ id: "flow", ...text })
  .then(createStep({ id: "step", ...text, execute: async ({ inputData }) => inputData }))
  .commit();
const exporter = new MastraStorageExporter();
const mastra = new Mastra({
  storage,
  agents: { agent },
  workflows: { workflow },
  logger: false,
  observability: new Observability({ configs: { default: { serviceName: "test", exporters: [exporter] } } }),
});
await storage.init();

await serve({
  async converse(threadId, resourceId, words) {
    await mastra.getAgent("agent").generate(words, { memory: { thread: threadId, resource: resourceId } });
    await memory.indexObservation({ text: words, groupId: "g", range: "1:2", threadId, resourceId });
    await mastra.observability.flush();
    return threadId;
  },
  async remember(resourceId, words) {
    const store = await storage.getStore("memory");
    await store.updateResource({ resourceId, workingMemory: words });
    const run = await mastra.getWorkflow("workflow").createRun({ resourceId });
    await run.start({ inputData: { text: words } });
    await mastra.observability.flush();
  },
  async read() {
    const store = await storage.getStore("memory");
    const { threads } = await store.listThreads({ perPage: false });
    const search = (indexName) => vector.query({ indexName, queryVector: [1, 2, 3], topK: 100 });
    return Promise.all([
      ...threads.map(({ id }) => store.listMessages({ threadId: id })),
      ...["ann", "bob"].map((resourceId) => store.getResourceById({ resourceId })),
      // Vectors in another database are out of reach.
      ...(url.startsWith("file:") ? [] : await vector.listIndexes()).map(search),
      (await storage.getStore("workflows")).listWorkflowRuns(),
      (await storage.getStore("observability")).listTraces({}),
    ]);
  },
});
