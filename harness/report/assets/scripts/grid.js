// An op's grid: each dtype, attribute value and so on, on each config. "op=Conv" in the address opens it.

const FACETS = { dtype: "dtypes", attribute: "attributes", input: "optional inputs", opset: "versions", shape: "shapes" };

function drawGrid(section, parameters) {
  const box = section.querySelector(".facets");
  if (!box) return;
  const op = parameters.get("op");
  box.hidden = !op;
  if (!op) return;
  const grid = Object.hasOwn(data("grids"), op) && data("grids")[op];
  const title = element(
    "h3",
    {},
    element("code", {}, op),
    resultsLink({ ops: op }, "its results"),
    button("button", "Close", () => setParameter("op", "")),
  );
  const legend = chips([span("facet all", "passes"), span("facet some", "some fail"), span("facet none", "fails"), span("facet never", "never tried")]);
  const parts = grid ? [legend, ...grid.configs.map((config, place) => gridView(config, grid.rows, place))] : [];
  box.replaceChildren(title, ...(grid ? parts : [element("p", { className: "muted" }, "These results do not say how it was tried.")]));
}

function gridView(config, rows, place) {
  const facetView = ([facet, ...numbers]) => {
    const [cases, passed] = numbers.slice(2 * place);
    const shade = !cases ? "never" : passed === cases ? "all" : passed ? "some" : "none";
    const view = span(`facet ${shade}`, facet.slice(facet.indexOf(":") + 1), cases && element("small", {}, ` ${passed}/${cases}`));
    view.title = cases ? `${passed} of ${counted(cases, "case")} passed` : "never tried";
    return view;
  };
  const kinds = [...grouped(rows, ([facet]) => facet.split(":")[0])];
  const lines = kinds.flatMap(([kind, own]) => [element("dt", {}, FACETS[kind] ?? kind), element("dd", {}, chips(own.map(facetView)))]);
  return element("div", {}, element("h4", {}, config), element("dl", {}, ...lines));
}
