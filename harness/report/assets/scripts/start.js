// A view is made ready when it is first shown.

const PREPARERS = {
  "table": prepareTable,
  ".controls": watchControls,
  ".command": addCopyButton,
  "[data-filters]": fillRows,
  "#top-causes": fillTopCauses,
  "#filters": addMenus,
};
const prepared = new Set();

function prepareView(section) {
  if (prepared.has(section)) return;
  prepared.add(section);
  for (const [selector, prepare] of Object.entries(PREPARERS)) section.querySelectorAll(selector).forEach(prepare);
}

drawers.push(prepareView, drawResults, drawTable, drawGrid);
watchSearch();
followAddress();
