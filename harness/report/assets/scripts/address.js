// The address is the page's only state: "#view?name=value". A control changes the address, and the view is drawn from it.

const views = [...document.querySelectorAll(".view")];
const drawers = []; // each is called with the section that is shown and the address's parameters
let drawn = null; // the address that is on the screen

const addressOf = (view, parameters) => `#${view}${String(parameters) ? `?${parameters}` : ""}`;

function readAddress() {
  const [, id, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const section = views.find((view) => view.id === id);
  return { section: section ?? views[0], parameters: new URLSearchParams(section ? query : ""), known: section || !id };
}

function draw() {
  const { section, parameters, known } = readAddress();
  if (!known) history.replaceState(null, "", `#${section.id}`);
  if (drawn === location.hash) return;
  drawn = location.hash;
  for (const view of views) view.hidden = view !== section;
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === `#${section.id}` ? "page" : null;
  for (const drawer of drawers) drawer(section, parameters);
}

// Each step is one press of Back. Typing is one step, however many keys it takes.
function go(address, { typing = false } = {}) {
  if (address === location.hash) return;
  history[typing && history.state?.typing ? "replaceState" : "pushState"]({ typing }, "", address);
  draw();
}

function setParameter(name, wanted, options) {
  const { section, parameters } = readAddress();
  if (wanted) parameters.set(name, wanted);
  else parameters.delete(name);
  go(addressOf(section.id, parameters), options);
}

function followAddress() {
  addEventListener("popstate", draw);
  addEventListener("hashchange", draw);
  addEventListener("click", (event) => {
    const link = event.target.closest('a[href^="#"]');
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(link.hash);
    scrollTo(0, 0);
  });
  draw();
}
