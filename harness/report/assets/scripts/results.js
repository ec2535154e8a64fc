// The list of results with its filters, and the search box.

const MENUS = {
  config: "config", suite: "suite", variant: "variant", outcome: "outcome", stage: "stage",
  verdict: "verdict", change: "change", blame: "side", flags: "mark",
};
let causesDrawnFor = null;

function drawResults(section, filters) {
  const words = section.id === "results" ? (filters.get("q") ?? "") : "";
  if (byId("search").value !== words) byId("search").value = words;
  if (section.id !== "results") return;
  // The chosen cause narrows only the cases, so that the other causes stay one click away.
  const others = new URLSearchParams([...filters].filter(([name]) => name !== "cause"));
  const wider = matching(others);
  const rows = matching([...filters].filter(([name]) => name === "cause"), wider);
  if (causesDrawnFor !== String(others)) drawCauses(causesOf(wider));
  causesDrawnFor = String(others);
  for (const view of byId("causes").querySelectorAll(".cause")) {
    view.classList.toggle("selected", view.dataset.cause === filters.get("cause"));
  }
  const gone = filters.has("cause") && !Object.hasOwn(causes, filters.get("cause"));
  const nothing = gone ? "No result in this report has that cause." : "No result matches.";
  showPaged(byId("rows"), worstFirst(rows), (row) => rowView(row, rows.length <= 3), nothing);
  byId("result-count").textContent = `${thousands(rows.length)} of ${counted(count, "result")}`;
  drawFilters(filters);
}

function drawCauses(groups) {
  const toggle = (id) => () => setParameter("cause", readAddress().parameters.get("cause") === id ? "" : id);
  showPaged(byId("causes"), groups, ([id, rows]) => causeView(id, rows, groups[0][1].length, toggle(id)), "No failures.");
  const failures = groups.reduce((sum, [, rows]) => sum + rows.length, 0);
  byId("cause-count").textContent = `${thousands(failures)} in ${counted(groups.length, "group")}`;
}

// Every filter in the address is on the screen: in its menu if that has the value, and else as a chip.
function drawFilters(filters) {
  const inMenus = new Set(["q"]);
  for (const menu of byId("filters").querySelectorAll("select")) {
    const held = [...menu.options].some((option) => option.value && option.value === filters.get(menu.name));
    menu.value = held ? filters.get(menu.name) : "";
    menu.classList.toggle("active", held);
    if (held) inMenus.add(menu.name);
  }
  const active = [...filters].filter(([name]) => isFilter(name));
  const removers = active
    .filter(([name]) => !inMenus.has(name))
    .map(([name, wanted]) => button("chip", `× ${filterLabel(name, wanted)}`, () => setParameter(name, "")));
  byId("chosen").replaceChildren(...removers, active.length ? button("button", "Clear", () => go("#results")) : "");
}

function filterLabel(name, wanted) {
  const labels = {
    cause: `cause: ${Object.hasOwn(causes, wanted) ? causes[wanted].signature || "(no signature)" : wanted}`,
    pattern: "configs disagree",
    group: "one group of changes",
    varied: "suites with variants",
    kind: `${wanted} cases`,
    ops: `op: ${wanted}`,
    blamed: `put down to ${wanted}`,
  };
  return labels[name] ?? `${name}: ${wanted}`;
}

function addMenus() {
  for (const [name, label] of Object.entries(MENUS)) {
    if (columns[name].values.length < 2) continue;
    const held = [...new Set(columns[name].values.flat())].filter(Boolean).sort();
    const options = [...Object.keys(GROUPS[name] ?? {}), ...held].map((option) => new Option(option, option));
    const menu = element("select", { name, ariaLabel: label }, new Option(`any ${label}`, ""), ...options);
    menu.addEventListener("change", () => setParameter(name, menu.value));
    byId("filters").append(menu);
  }
  byId("filters").append(element("span", { id: "chosen" }));
}

function watchSearch() {
  byId("search").addEventListener("input", ({ target }) => {
    if (readAddress().section.id === "results") return setParameter("q", target.value, { typing: true });
    go(addressOf("results", new URLSearchParams({ q: target.value })), { typing: true });
    scrollTo(0, 0);
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, select")) return;
    event.preventDefault();
    byId("search").focus();
  });
}

// A short list of results in another view.
function fillRows(box) {
  const rows = worstFirst(matching(new URLSearchParams(box.dataset.filters.split("?")[1])));
  box.append(...rows.slice(0, box.dataset.limit).map((row) => rowView(row, count <= 3)));
  if (rows.length > box.dataset.limit) {
    box.append(element("a", { className: "more", href: box.dataset.filters }, `All ${counted(rows.length, "result")}`));
  }
}
