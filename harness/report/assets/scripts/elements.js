// Building blocks of the page. Users' text goes in as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const thousands = (number) => number.toLocaleString("en-US");
const counted = (number, noun) => `${thousands(number)} ${noun}${number === 1 ? "" : "s"}`;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, held] of Object.entries(attributes)) node.setAttribute(name, held);
  node.append(...children);
  return node;
}

const span = (className, ...children) => element("span", { className }, ...children);
const chips = (nodes) => nodes.length && span("chips", ...nodes);
const button = (className, label, onclick) => element("button", { type: "button", className, onclick }, label);
const resultsLink = (filters, label, className = "") =>
  element("a", { href: addressOf("results", new URLSearchParams(filters)), className }, label);

function addCopyButton(box) {
  const text = box.querySelector("pre");
  const copy = button("button", "Copy", async () => {
    try {
      await navigator.clipboard.writeText(text.textContent);
      copy.textContent = "Copied";
      setTimeout(() => (copy.textContent = "Copy"), 2000);
    } catch {
      getSelection().selectAllChildren(text); // a page served over plain HTTP has no clipboard
    }
  });
  box.append(copy);
  return box;
}

const commandView = (command) => addCopyButton(element("div", { className: "command" }, element("pre", {}, command)));

// Only a page of items is ever in the document, which keeps large runs quick.
function showPaged(list, items, view, emptyText) {
  const PAGE = 60;
  list.replaceChildren(items.length ? "" : element("p", { className: "empty" }, emptyText));
  list.scrollTop = 0;
  const showFrom = (start) => {
    list.append(...items.slice(start, start + PAGE).map((item) => view(item)));
    const left = items.length - start - PAGE;
    if (left <= 0) return;
    const more = button("button more", `Show more (${thousands(left)} left)`, () => {
      more.remove();
      showFrom(start + PAGE);
    });
    list.append(more);
  };
  showFrom(0);
}
