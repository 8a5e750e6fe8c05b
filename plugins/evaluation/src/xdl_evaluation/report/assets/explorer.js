// Ties a plan's graph, search, details and table together.

const ZOOM_STEP = 1.4;

class Explorer {
  constructor(target) {
    const part = (selector) => target.querySelector(selector);
    const graph = JSON.parse(part('script[type="application/json"]').textContent);
    for (const node of graph.nodes) node.readers = [];
    graph.nodes.forEach((node, index) => node.inputs.forEach((from) => graph.nodes[from].readers.push(index)));
    this.graph = graph;
    this.frame = part(".explorer");
    this.canvas = part(".canvas");
    this.panel = part(".details");
    this.query = part(".toolbar input");
    this.status = part(".toolbar output");
    this.steppers = ["previous", "next"].map((action) => part(`[data-action="${action}"]`));
    this.drawing = new Drawing(this.canvas, graph);
    this.overview = new Overview(part(".overview"), graph, (index) => this.select(index));
    this.texts = graph.nodes.map((node) => this.searchText(node));
    this.showLegend(part(".toolbar .legend"));
    showLayers(part(".layers"), graph);
    for (const card of target.querySelectorAll("[data-histogram]")) {
      card.append(drawHistogram(graph.nodes[card.dataset.histogram].histogram));
    }
    this.listen(target);
    this.search();
  }

  searchText(node) {
    const rules = (node.refusals ?? []).map((number) => this.graph.refusals[number].rule);
    const texts = node.facts.filter((fact) => typeof fact === "string");
    return [node.name, node.op, node.backend, ...rules, ...texts].join("\n").toLowerCase();
  }

  showLegend(legend) {
    const key = (kind, text) => html("span", {}, html("i", { class: `swatch ${kind}` }), text);
    const backends = new Set(this.graph.nodes.map((node) => node.backend).filter(Boolean));
    legend.append(...[...backends].map((backend) => key(backendClass(this.graph, backend), backend)));
    if (this.graph.nodes.some((node) => node.problem)) legend.append(key("bad", "bad layer"));
  }

  listen(target) {
    const actions = {
      previous: () => this.step(-1),
      next: () => this.step(1),
      in: () => this.drawing.zoomBy(ZOOM_STEP),
      out: () => this.drawing.zoomBy(1 / ZOOM_STEP),
      fit: () => this.drawing.fit(),
    };
    const follow = (index) => index in this.graph.nodes && this.select(index);
    const keys = {
      ArrowUp: () => follow(this.graph.nodes[this.selected].inputs[0]),
      ArrowDown: () => follow(this.graph.nodes[this.selected].readers[0]),
      ArrowLeft: () => follow(this.selected - 1),
      ArrowRight: () => follow(this.selected + 1),
      Home: () => follow(0),
      End: () => follow(this.graph.nodes.length - 1),
      "/": () => this.query.select(),
      n: actions.next, N: actions.previous, "+": actions.in, "=": actions.in, "-": actions.out, 0: actions.fit,
    };
    this.canvas.addEventListener("keydown", (event) => {
      if (!(event.key in keys) || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      keys[event.key]();
    });
    this.query.addEventListener("input", () => this.search());
    this.query.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.step(event.shiftKey ? -1 : 1);
    });
    target.addEventListener("click", (event) => {
      const wanted = event.target.closest("[data-action], [data-box], [data-node], [data-search]")?.dataset;
      if (!wanted) return;
      if (wanted.action) actions[wanted.action]();
      if (wanted.box && !this.drawing.wasDragged) this.select(Number(wanted.box));
      if (wanted.node) this.select(Number(wanted.node));
      if (wanted.search) {
        this.query.value = wanted.search;
        this.search();
      }
      if (wanted.node || wanted.search) {
        this.frame.scrollIntoView({ block: "nearest" });
        this.canvas.focus({ preventScroll: true });
      }
    });
  }

  /** Without a query, the matches are what needs attention: bad layers, or else refused nodes. */
  search() {
    const words = this.query.value.toLowerCase().split(/\s+/).filter(Boolean);
    const where = (test) => this.graph.nodes.flatMap((node, index) => (test(node, index) ? [index] : []));
    const bad = where((node) => node.problem);
    if (words.length) {
      this.matches = where((_, index) => words.every((word) => this.texts[index].includes(word)));
      this.noun = "found";
    } else {
      this.matches = bad.length ? bad : where((node) => node.refusals);
      this.noun = bad.length ? "bad" : "refused";
    }
    this.drawing.dimAllBut(words.length ? new Set(this.matches) : null);
    this.overview.mark(this.matches);
    for (const button of this.steppers) button.disabled = !this.matches.length;
    const isKept = this.selected !== undefined && (!words.length || this.matches.includes(this.selected));
    this.select(isKept ? this.selected : this.matches[0] ?? this.selected ?? Math.max(0, this.overview.tallest));
  }

  step(direction) {
    const ordered = direction > 0 ? this.matches : [...this.matches].reverse();
    if (ordered.length) this.select(ordered.find((index) => direction * (index - this.selected) > 0) ?? ordered[0]);
  }

  select(index) {
    this.selected = index;
    this.drawing.select(index);
    this.overview.select(index);
    showDetails(this.panel, this.graph, index);
    const position = this.matches.indexOf(index) + 1;
    const total = `${FORMATS.integer(this.matches.length)} ${this.noun}`;
    this.status.value = position ? `${position} of ${total}` : total;
    this.status.classList.toggle("idle", !this.matches.length && this.noun !== "found");
  }
}

// A plan is drawn when it is first shown: a page of all SoCs holds several.
const targets = [...document.querySelectorAll(".target")];
const explorers = new Map();

function drawShownTargets() {
  for (const target of targets) {
    if (!target.hidden && !explorers.has(target) && target.querySelector(".explorer")) {
      explorers.set(target, new Explorer(target));
    }
  }
}

for (const choice of document.querySelectorAll('input[name="target"]')) {
  choice.addEventListener("change", () => {
    targets.forEach((target, index) => { target.hidden = index !== Number(choice.value); });
    drawShownTargets();
  });
}
drawShownTargets();
