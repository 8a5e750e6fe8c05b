// Making elements and writing figures. Text only ever enters the page as a text node.
"use strict";

const IDENTICAL_DB = 200;
const INTEGERS = new Intl.NumberFormat("en");

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** A list of [title, content] pairs. */
function factList(facts) {
  const items = facts.flatMap(([title, content]) => [html("dt", {}, title), html("dd", {}, content)]);
  return html("dl", { class: "facts" }, items);
}

const FORMATS = {
  text: (text) => text,
  integer: (number) => INTEGERS.format(number),
  real: (number) => String(Number(number.toPrecision(3))),
  milliseconds: (number) => number.toFixed(3),
  cosine: (number) => number.toFixed(4),
  percent: (share) => (share > 0 && share < 1e-4 ? "<0.01%" : `${(100 * share).toFixed(2)}%`),
  decibels(snr) {
    if (Math.abs(snr) >= IDENTICAL_DB) return snr > 0 ? "identical" : "no signal";
    return `${snr.toFixed(1)} dB`;
  },
};

/** Keep the first of TFLite's joined names, and the end of a long one, where names differ. */
function shorten(name, most) {
  if (name.length <= most) return name;
  const letters = [...(name.split(";")[0] || name)];
  if (name.includes(";")) letters.push(";", "…");
  if (letters.length <= most) return letters.join("");
  const end = letters.slice(1 - most).join("");
  const scope = end.indexOf("/");
  return `…${scope > 0 && scope < most / 4 ? end.slice(scope) : end}`;
}

/** The class that colours a node by its backend. */
function backendClass(graph, backend) {
  if (backend === null) return "terminal";
  if (backend === "cpu") return "cpu";
  return graph.accelerators.indexOf(backend) % 2 ? "series-2" : "series-0";
}

function backendTag(graph, backend) {
  return backend && html("span", { class: `backend ${backendClass(graph, backend)}` }, backend);
}

function nodeLink(graph, index, most) {
  const name = graph.nodes[index].name;
  const attributes = { type: "button", class: "node-link", "data-node": index, title: name };
  return html("button", attributes, shorten(name, most));
}

for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", async () => {
    const source = button.previousElementSibling;
    getSelection().selectAllChildren(source);
    try {
      await navigator.clipboard.writeText(source.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected"; // A page served over plain HTTP has no clipboard.
    }
  });
}
