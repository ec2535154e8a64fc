// Search, filters and the result list. Only a page of rows is ever in the document, which keeps large runs quick.
// The filters live in the address, so every view is a link. Users' text goes in as text nodes, never as markup.
"use strict";

const PAGE = 60;
const MENUS = {
  config: "config", suite: "suite", variant: "variant", outcome: "outcome", stage: "stage",
  verdict: "verdict", blame: "side", flags: "mark",
};
const UNEXPECTED = ["new-failure", "changed-failure", "unexpected-pass"];
const NOT_FAILED = ["pass", "compiled", "skipped"];
// Filter values that stand for several of a column's.
const GROUPS = {
  outcome: { failed: (outcome) => !NOT_FAILED.includes(outcome) },
  verdict: { unexpected: (verdict) => UNEXPECTED.includes(verdict) },
};

const byId = (id) => document.getElementById(id);
const readData = (id) => JSON.parse(byId(id).textContent);
const { count, causes, columns } = readData("index-data");
let details; // most of the page's data, and not needed before a search or a click
const detailColumns = () => (details ??= readData("detail-data"));
const cell = (column, row) => column.values[column.codes[row]];
const value = (name, row) => cell(columns[name], row);
const thousands = (number) => number.toLocaleString("en-US");
const everyRow = Array.from({ length: count }, (_, row) => row);
let filters = new URLSearchParams();

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

const span = (className, ...children) => element("span", { className }, ...children);
const button = (className, label, onclick) => element("button", { type: "button", className, onclick }, label);
const link = (chosen, label, className = "") =>
  element("a", { href: `#results?${new URLSearchParams(chosen)}`, className }, label);

// Filtering. A test runs once for each distinct value of a column, and not once for each row.

function rowTest(column, accepts) {
  const accepted = column.values.map(accepts);
  return (row) => accepted[column.codes[row]];
}

function filterTest(name, wanted) {
  if (!Object.hasOwn(columns, name)) return () => true;
  if (Object.hasOwn(GROUPS[name] ?? {}, wanted)) return rowTest(columns[name], GROUPS[name][wanted]);
  return rowTest(columns[name], (held) => (Array.isArray(held) ? held.includes(wanted) : String(held) === wanted));
}

function wordTest(word) {
  const searched = [columns.case, columns.config, columns.ops, columns.outcome, detailColumns().message];
  const tests = searched.map((column) => {
    column.folded ??= column.values.map((held) => String(held).toLowerCase());
    return rowTest(column, (_, code) => column.folded[code].includes(word));
  });
  tests.push(rowTest(columns.cause, (cause) => causes[cause]?.signature.toLowerCase().includes(word)));
  return (row) => tests.some((test) => test(row));
}

function narrowed(rows, name, wanted) {
  const tests = name === "q" ? wanted.toLowerCase().split(/\s+/).filter(Boolean).map(wordTest) : [filterTest(name, wanted)];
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

// The two lists.

function showPaged(list, items, view, emptyText) {
  list.replaceChildren(items.length ? "" : element("p", { className: "empty" }, emptyText));
  list.scrollTop = 0;
  const showFrom = (start) => {
    list.append(...items.slice(start, start + PAGE).map(view));
    const left = items.length - start - PAGE;
    if (left <= 0) return;
    const more = button("button", `Show more (${thousands(left)} left)`, () => {
      more.remove();
      showFrom(start + PAGE);
    });
    list.append(more);
  };
  showFrom(0);
}

function causeView(number, rows, largest) {
  const { outcome, stage, signature, reduced } = causes[number];
  const configs = largestFirst(grouped(rows, (row) => value("config", row)));
  const where = configs.map(([config, some]) => (configs.length > 1 ? `${config}\u00a0${thousands(some.length)}` : config));
  const choose = element(
    "button",
    { type: "button", onclick: () => setFilter("cause", filters.get("cause") === String(number) ? "" : number) },
    element("b", {}, thousands(rows.length)),
    element("code", {}, signature || "(no signature)"),
    span("muted", span("pill", outcome), ` at ${stage} · ${where.join(", ")}`),
  );
  choose.style.setProperty("--share", `${(100 * rows.length) / largest}%`);
  const view = element("div", { className: `cause ${outcome}` }, choose, ...reduced.map(reducedLink));
  view.dataset.cause = number;
  view.classList.toggle("selected", filters.get("cause") === String(number));
  return view;
}

function reducedLink({ config, ops, link: href }) {
  const label = `Reduced case${config ? ` on ${config}` : ""}${ops.length ? `: ${ops.join(", ")}` : ""}`;
  return element("a", { className: "reduced", href }, label);
}

function rowView(row, open) {
  const [outcome, verdict] = [value("outcome", row), value("verdict", row)];
  const tone = UNEXPECTED.includes(verdict) ? "bad" : verdict === "changed-signature" ? "warn" : "";
  const summary = element(
    "summary",
    {},
    span(`pill ${outcome}`, outcome),
    element("code", {}, value("case", row)),
    tone && span(`tag ${tone}`, verdict.replace("-", " ")),
    ...value("flags", row).map((flag) => span("tag", flag)),
    span("muted", NOT_FAILED.includes(outcome) ? "" : `${value("stage", row)} · `, value("config", row)),
  );
  const view = element("details", { className: "row", open }, summary);
  const fill = () => view.children.length === 1 && view.append(detailView(row));
  summary.addEventListener("click", fill);
  view.addEventListener("toggle", fill);
  if (open) fill();
  return view;
}

function detailView(row) {
  const detail = (name) => cell(detailColumns()[name], row);
  const cause = causes[value("cause", row)];
  const chips = (links) => links.length && span("chips", ...links);
  const peers = everyRow.filter((other) => other !== row && columns.case.codes[other] === columns.case.codes[row]);
  const facts = {
    "cause": cause && link({ cause: value("cause", row) }, cause.signature || "(no signature)"),
    "listed as": detail("expected"),
    "down to": value("blame", row) && `${value("blame", row)}: ${detail("reason")}`,
    "other configs": chips(peers.map(peerLink)),
    "ops": chips(value("ops", row).map((op) => link({ ops: op }, op))),
    "reference": detail("reference"),
    "largest error": detail("error"),
    "tolerance": detail("tolerance"),
    "property checked": detail("property"),
    "time": detail("timings"),
    "peak memory": detail("memory"),
    "files": chips([
      ...(detail("artifacts") ? [element("a", { href: detail("artifacts") }, "MLIR and inputs")] : []),
      ...(cause?.reduced ?? []).map(reducedLink),
    ]),
  };
  const terms = Object.entries(facts).filter(([, fact]) => fact);
  return element(
    "div",
    { className: "detail" },
    detail("message") && element("pre", {}, detail("message")),
    detail("reproduce") && commandView(detail("reproduce")),
    element("dl", {}, ...terms.flatMap(([name, fact]) => [element("dt", {}, name), element("dd", {}, fact)])),
  );
}

function peerLink(row) {
  const [config, outcome] = [value("config", row), value("outcome", row)];
  return link({ case: value("case", row), config }, `${config}: ${outcome}`, `pill ${outcome}`);
}

function commandView(command) {
  const text = element("pre", {}, command);
  const copy = button("button", "Copy", async () => {
    try {
      await navigator.clipboard.writeText(command);
      copy.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(text); // a page served over plain HTTP has no clipboard
    }
  });
  return element("div", { className: "command" }, copy, text);
}

// State.

function render({ keepCauses = false } = {}) {
  // The chosen cause narrows only the cases, so that the other causes stay one click away.
  const others = [...filters].filter(([name]) => name !== "cause");
  const matching = others.reduce((rows, [name, wanted]) => narrowed(rows, name, wanted), everyRow);
  const rows = filters.has("cause") ? narrowed(matching, "cause", filters.get("cause")) : matching;
  if (keepCauses) {
    for (const view of document.querySelectorAll(".cause")) {
      view.classList.toggle("selected", view.dataset.cause === filters.get("cause"));
    }
  } else {
    renderCauses(matching.filter((row) => value("cause", row) !== null));
  }
  const rank = (row) => (UNEXPECTED.includes(value("verdict", row)) ? 0 : value("cause", row) !== null ? 1 : 2);
  const ranked = grouped(rows, rank);
  const ordered = [0, 1, 2].flatMap((place) => ranked.get(place) ?? []);
  showPaged(byId("rows"), ordered, (row) => rowView(row, rows.length <= 3), "No result matches.");
  byId("result-count").textContent = `${thousands(rows.length)} of ${thousands(count)} results`;
  renderControls();
}

function renderCauses(failures) {
  const groups = largestFirst(grouped(failures, (row) => value("cause", row)));
  showPaged(byId("causes"), groups, ([number, rows]) => causeView(number, rows, groups[0][1].length), "No failures.");
  byId("cause-count").textContent = `${thousands(failures.length)} in ${thousands(groups.length)} group${groups.length === 1 ? "" : "s"}`;
}

function renderControls() {
  const menus = [...document.querySelectorAll("#filters select")];
  for (const menu of menus) {
    menu.value = filters.get(menu.name) ?? "";
    menu.classList.toggle("active", filters.has(menu.name));
  }
  if (byId("search").value !== (filters.get("q") ?? "")) byId("search").value = filters.get("q") ?? "";
  const chips = [...filters]
    .filter(([name]) => name !== "q" && !menus.some((menu) => menu.name === name))
    .map(([name, wanted]) => button("chip", `× ${chipLabel(name, wanted)}`, () => setFilter(name, "")));
  const clear = [...filters].length ? [button("button", "Clear", () => setFilters(new URLSearchParams()))] : [];
  byId("chosen").replaceChildren(...chips, ...clear);
}

function chipLabel(name, wanted) {
  if (name === "cause") return `cause: ${causes[wanted]?.signature ?? wanted}`;
  if (name === "pattern") return "configs disagree";
  if (name === "kind") return `${wanted} cases`;
  return `${name === "ops" ? "op" : name}: ${wanted}`;
}

function setFilter(name, wanted) {
  if (wanted === "") filters.delete(name);
  else filters.set(name, wanted);
  setFilters(filters, { keepCauses: name === "cause" });
}

function setFilters(chosen, options) {
  filters = chosen;
  history.replaceState(null, "", `#results?${filters}`);
  render(options);
}

function followAddress() {
  if (!location.hash.startsWith("#results?")) return false;
  filters = new URLSearchParams(location.hash.slice("#results?".length));
  render();
  byId("results").scrollIntoView();
  return true;
}

function addMenus() {
  for (const [name, label] of Object.entries(MENUS)) {
    const held = [...new Set(columns[name].values.flat())].filter(Boolean).sort();
    if (columns[name].values.length < 2) continue;
    const options = [...Object.keys(GROUPS[name] ?? {}), ...held].map((option) => new Option(option, option));
    const menu = element("select", { name, ariaLabel: label }, new Option(`any ${label}`, ""), ...options);
    menu.addEventListener("change", () => setFilter(name, menu.value));
    byId("filters").append(menu);
  }
  byId("filters").append(element("span", { id: "chosen" }));
}

function watchMatrix(section) {
  const [name, failing] = section.querySelectorAll(".controls input");
  section.querySelector(".controls").addEventListener("input", () => {
    for (const row of section.querySelectorAll("tbody tr")) {
      const named = row.cells[0].textContent.toLowerCase().includes(name.value.trim().toLowerCase());
      row.hidden = !named || (failing.checked && !row.querySelector(".some, .none"));
    }
  });
}

function start() {
  addMenus();
  document.querySelectorAll(".coverage").forEach(watchMatrix);
  byId("filters").addEventListener("submit", (event) => event.preventDefault());
  byId("search").addEventListener("input", (event) => setFilter("q", event.target.value));
  addEventListener("hashchange", followAddress);
  // A link to the view that is already in the address fires no hashchange.
  addEventListener("click", (event) => event.target.closest("a")?.getAttribute("href") === location.hash && followAddress());
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, select")) return;
    event.preventDefault();
    byId("search").focus();
  });
  if (!followAddress()) render();
}

if (count) start();
