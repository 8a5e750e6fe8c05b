// The panel that explains the selected node.

const MOST_NEIGHBOURS = 12;

function explainRefusal({ backend, rule, observed, allowed, fix }) {
  const facts = [["Rule", html("code", {}, rule)], ["Observed", observed], ["Allowed", allowed], ["Fix", html("span", { class: "fix" }, fix)]];
  return html("div", { class: "alert warning" }, html("b", {}, `Not taken by ${backend}`), factList(facts));
}

function showDetails(panel, graph, index) {
  const node = graph.nodes[index];
  const facts = graph.columns.flatMap((column, at) => (
    node.facts[at] === null ? [] : [[column.title, FORMATS[column.format](node.facts[at])]]
  ));
  for (const [title, neighbours] of [["Reads", node.inputs], ["Feeds", node.readers]]) {
    const links = neighbours.slice(0, MOST_NEIGHBOURS).map((each) => nodeLink(graph, each, 24));
    const rest = neighbours.length - links.length;
    if (links.length) facts.push([title, html("span", { class: "links" }, links, rest && `and ${rest} more`)]);
  }
  panel.replaceChildren();
  filled(panel, {}, [
    html("h3", {}, node.op, backendTag(graph, node.backend)),
    html("code", {}, node.name),
    node.problem && html("p", { class: "alert bad" }, html("b", {}, "Bad layer:"), ` ${node.problem}`),
    (node.refusals ?? []).map((number) => explainRefusal(graph.refusals[number])),
    node.histogram && drawHistogram(node.histogram),
    factList(facts),
  ]);
  panel.scrollTop = 0;
}
