// Runs Flowise's own migrations. Each statement is printed as a line of JSON, and its rows are read back.
const Module = require("node:module");
const readline = require("node:readline");

const [flowise, database] = process.argv.slice(2);
const answers = readline.createInterface({ input: process.stdin })[Symbol.asyncIterator]();

async function ask(request) {
  console.log(JSON.stringify(request));
  return JSON.parse((await answers.next()).value);
}

// Flowise's dependencies are not installed. Its migrations take only constants from the modules that need
// them, such as `UserStatus.ACTIVE`, and here each is its own name in small letters.
const constants = new Proxy({}, { get: (_, name) => String(name).toLowerCase() });
const load = Module._load;
Module._load = (name, ...rest) =>
  /entities\/|encryption|logger|^uuid$/.test(name) ? new Proxy({}, { get: () => constants }) : load(name, ...rest);

const columnsOf = (table) => ask({ table });
const queryRunner = {
  query: (sql) => ask({ sql }),
  hasColumn: async (table, column) => (await columnsOf(table)).includes(column),
  getTable: async (table) => ({ columns: (await columnsOf(table)).map((name) => ({ name })) }),
};

(async () => {
  const migrations = require(`${flowise}/dist/database/migrations/${database}`)[`${database}Migrations`];
  // TypeORM orders them by the time at the end of each name.
  for (const Migration of migrations.sort((a, b) => a.name.slice(-13) - b.name.slice(-13))) {
    await new Migration().up(queryRunner);
  }
  process.exit(0);
})();
