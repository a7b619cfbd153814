// A LangGraph.js graph with checkpoints, and a long-term store with vectors.
import { MessagesAnnotation, StateGraph } from "@langchain/langgraph";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import { PostgresStore } from "@langchain/langgraph-checkpoint-postgres/store";
import { serve } from "./serve.mjs";

const [url] = process.argv.slice(2);
const checkpointer = PostgresSaver.fromConnString(url);
const embed = async (texts) => texts.map(() => [1, 2, 3]);
const store = PostgresStore.fromConnString(url, { index: { dims: 3, embed, fields: ["text"] } });
await checkpointer.setup();
await store.setup();
const graph = new StateGraph(MessagesAnnotation)
  .addNode("echo", ({ messages }) => ({ messages: [{ role: "ai", content: messages.at(-1).content }] }))
  .addEdge("__start__", "echo")
  .compile({ checkpointer, store });
const threads = new Set();

await serve({
  async converse(thread_id, owner, words) {
    await graph.invoke({ messages: [{ role: "user", content: words }] }, { configurable: { thread_id } });
    threads.add(thread_id);
    return thread_id;
  },
  put: (namespace, words) => store.put(namespace, "fact", { text: words }),
  remember: (owner, words) => store.put(["memories", owner, "likes"], "fact", { text: words }),
  async read() {
    const states = [...threads].map((thread_id) => graph.getState({ configurable: { thread_id } }));
    return [(await Promise.all(states)).map(({ values }) => values), await store.search(["memories"], { limit: 100 })];
  },
});
