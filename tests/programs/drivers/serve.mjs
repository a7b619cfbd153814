// Answers each line of standard input, which is a JSON list of a function's name and its arguments.
import { createInterface } from "node:readline";

export async function serve(functions) {
  for await (const line of createInterface({ input: process.stdin })) {
    const [name, ...given] = JSON.parse(line);
    console.log("answer " + JSON.stringify((await functions[name](...given)) ?? null));
  }
  process.exit(0);
}
