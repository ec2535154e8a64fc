// The results, as explorer.py writes them: columns that hold each distinct value once. A result is a row number.

const parsed = {};
const data = (name) => (parsed[name] ??= JSON.parse(byId(`${name}-data`).textContent)); // parsed when first needed
const { count, causes, columns, unexpected: UNEXPECTED, failed: FAILED } = data("index");
const everyRow = Array.from({ length: count }, (_, row) => row);
const cell = (column, row) => column.values[column.codes[row]];
const value = (name, row) => cell(columns[name], row);
const detail = (name, row) => cell(data("detail")[name], row);

// Filter values that stand for several of a column's.
const GROUPS = {
  outcome: { failed: FAILED, compared: ["pass", "mismatch"] },
  verdict: { unexpected: UNEXPECTED },
};

// A test runs once for each distinct value of a column, and not once for each row.
function rowTest(column, accepts) {
  const accepted = column.values.map(accepts);
  return (row) => accepted[column.codes[row]];
}

function filterTest(name, wanted) {
  const several = Object.hasOwn(GROUPS[name] ?? {}, wanted) ? GROUPS[name][wanted] : [wanted];
  return rowTest(columns[name], (held) => [held].flat().some((each) => several.includes(each)));
}

function wordTest(word) {
  const named = ["case", "config", "ops", "outcome", "stage", "verdict", "change", "flags", "notes"];
  const tests = [...named.map((name) => columns[name]), data("detail").message].map((column) => {
    column.folded ??= column.values.map((held) => String(held).toLowerCase());
    return rowTest(column, (_, code) => column.folded[code].includes(word));
  });
  tests.push(rowTest(columns.cause, (cause) => cause && causes[cause].signature.toLowerCase().includes(word)));
  if (word === "unexpected") tests.push(filterTest("verdict", word));
  return (row) => tests.some((test) => test(row));
}

const isFilter = (name) => name === "q" || Object.hasOwn(columns, name);

function matching(filters, rows = everyRow) {
  const tests = [...filters]
    .filter(([name]) => isFilter(name))
    .flatMap(([name, wanted]) =>
      name === "q" ? wanted.toLowerCase().split(/\s+/).filter(Boolean).map(wordTest) : filterTest(name, wanted));
  return rows.filter((row) => tests.every((test) => test(row)));
}

function grouped(rows, keyOf) {
  const groups = new Map();
  for (const row of rows) {
    const key = keyOf(row);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(row);
  }
  return groups;
}

const largestFirst = (groups) => [...groups].sort((a, b) => b[1].length - a[1].length);

function worstFirst(rows) {
  const ranks = grouped(rows, (row) => (UNEXPECTED.includes(value("verdict", row)) ? 0 : value("cause", row) ? 1 : 2));
  return [0, 1, 2].flatMap((rank) => ranks.get(rank) ?? []);
}
