// Tables that sort, and that show their first rows until asked for the rest.

const FIRST_ROWS = 12;

function sortKey(cell) {
  const text = cell.dataset.value ?? cell.textContent;
  if (!cell.classList.contains("number")) return text || null;
  return Number.isNaN(parseFloat(text)) ? null : parseFloat(text);
}

/** Returns a function that sorts by a column: 1 is ascending and -1 descending. */
function makeSortable(table) {
  const headings = [...table.tHead.rows[0].cells];
  const rows = [...table.tBodies[0].rows];
  const collator = new Intl.Collator("en", { numeric: true });
  const isShort = table.dataset.sortable === "all" || rows.length <= FIRST_ROWS + 3;
  let limit = isShort ? Infinity : FIRST_ROWS;
  const show = () => table.tBodies[0].replaceChildren(...rows.slice(0, limit));

  function sort(column, direction) {
    const keys = new Map(rows.map((row) => [row, sortKey(row.cells[column])]));
    rows.sort((first, second) => {
      const [a, b] = [keys.get(first), keys.get(second)];
      if (a === null || b === null) return (a === null) - (b === null);
      return direction * (typeof a === "number" ? a - b : collator.compare(a, b));
    });
    for (const heading of headings) heading.removeAttribute("aria-sort");
    headings[column].setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    show();
  }

  headings.forEach((heading, column) => {
    const button = html("button", { type: "button" }, [...heading.childNodes]);
    button.addEventListener("click", () => {
      sort(column, heading.getAttribute("aria-sort") === "ascending" ? -1 : 1);
    });
    heading.append(button);
  });
  if (!isShort) {
    const more = html("button", { type: "button", class: "more" }, `Show all ${FORMATS.integer(rows.length)}`);
    more.addEventListener("click", () => {
      limit = Infinity;
      more.remove();
      show();
    });
    table.after(more);
  }
  show();
  return sort;
}

/** The table of a graph's nodes, with the slowest or the noisiest first. */
function showLayers(container, graph) {
  const columns = graph.columns.map((column, at) => ({ ...column, at })).filter((column) => column.in_table);
  const kind = (column) => ({ class: column.format === "text" ? "quiet" : "number" });
  const cell = (column, fact) => {
    const text = fact === null ? "" : shorten(FORMATS[column.format](fact), 40);
    return html("td", { ...kind(column), "data-value": fact ?? "" }, text);
  };
  const row = (node, index) => html(
    "tr", {},
    html("td", {}, nodeLink(graph, index, columns.length > 4 ? 32 : 56)),
    html("td", {}, shorten(node.op, 32)),
    html("td", {}, backendTag(graph, node.backend)),
    columns.map((column) => cell(column, node.facts[column.at])),
  );
  const headings = [
    ...["Node", "Operator", "Backend"].map((title) => html("th", {}, title)),
    ...columns.map((column) => html("th", kind(column), column.title)),
  ];
  const rows = graph.nodes.map((node, index) => node.backend && row(node, index));
  const table = html("table", {}, html("thead", {}, html("tr", {}, headings)), html("tbody", {}, rows));
  container.append(table);
  const sort = makeSortable(table);
  const measure = columns.findIndex((column) => column.key === graph.measure);
  if (measure >= 0) sort(3 + measure, columns[measure].format === "decibels" ? 1 : -1);
}

document.querySelectorAll("table[data-sortable]").forEach(makeSortable);
