// Sorting and narrowing the table of a view. "sort=-failures" in the address is that column, largest first.

const firstOrder = new WeakMap(); // of a table's rows, which also settles ties

function drawTable(section, parameters) {
  const table = section.querySelector("table.sortable");
  if (!table) return;
  const rows = [...firstOrder.get(table)];
  const sort = parameters.get("sort") ?? table.dataset.sort ?? "";
  const sign = sort.startsWith("-") ? -1 : 1;
  for (const head of table.tHead.rows[0].cells) {
    const chosen = head.dataset.sort === sort.replace(/^-/, "");
    head.ariaSort = chosen ? (sign < 0 ? "descending" : "ascending") : null;
    if (chosen) rows.sort((a, b) => compareCells(a.cells[head.cellIndex], b.cells[head.cellIndex], sign));
  }
  table.tBodies[0].append(...rows);
  if (section.querySelector(".controls")) narrowTable(section, rows, parameters);
}

// Empty cells come last either way. An error of "inf" or "nan" is the largest.
function compareCells(a, b, sign) {
  const [one, other] = [a, b].map((each) => each.dataset.value ?? each.textContent.trim());
  if (!one || !other) return !one - !other;
  if (!("value" in a.dataset)) return sign * one.localeCompare(other, "en", { numeric: true });
  const [x, y] = [one, other].map((text) => (Number.isNaN(Number(text)) ? Number.MAX_VALUE : Number(text)));
  return sign * (x - y);
}

function narrowTable(section, rows, parameters) {
  const [name, failing] = [parameters.get("name") ?? "", parameters.has("failing")];
  const box = section.querySelector("[name=name]");
  if (box.value !== name) box.value = name;
  section.querySelector("[name=failing]").checked = failing;
  for (const row of rows) {
    const named = row.cells[0].textContent.toLowerCase().includes(name.trim().toLowerCase());
    row.hidden = !named || (failing && !("failing" in row.dataset));
  }
  section.querySelector(".empty").hidden = rows.some((row) => !row.hidden);
}

function prepareTable(table) {
  const heads = [...table.tHead.rows[0].cells];
  const rows = [...table.tBodies[0].rows];
  firstOrder.set(table, rows);
  // On a phone a row is a card, and each cell shows its column's title.
  const titles = heads.map((head) => (head.querySelector("button") ?? head).textContent);
  for (const row of rows) titles.forEach((title, column) => (row.cells[column].dataset.title = title));
  for (const head of heads.filter((each) => each.dataset.sort)) {
    const numbers = rows.some((row) => "value" in row.cells[head.cellIndex].dataset);
    head.addEventListener("click", () => {
      const descending = head.ariaSort ? head.ariaSort === "ascending" : numbers;
      setParameter("sort", (descending ? "-" : "") + head.dataset.sort);
    });
  }
}

function watchControls(controls) {
  controls.addEventListener("input", ({ target }) => {
    if (target.type === "checkbox") setParameter(target.name, target.checked ? "yes" : "");
    else setParameter(target.name, target.value, { typing: true });
  });
}
