// The graph, which pans and zooms, and the strip above it that shows every node at once.

const LEAST_ZOOM = 0.05;
const MOST_ZOOM = 2;
const LEGIBLE_ZOOM = 0.4;

class Drawing {
  constructor(canvas, graph) {
    this.canvas = canvas;
    this.graph = graph;
    this.boxes = graph.nodes.map((node, index) => this.drawBox(node, index));
    const edges = graph.nodes.map((node, to) => node.inputs.map((from) => this.edge(from, to)).join(""));
    this.selectedEdges = svg("path", { class: "edges selected" });
    this.picture = svg(
      "svg", { viewBox: `0 0 ${graph.size.join(" ")}`, "aria-hidden": true },
      edges.filter(Boolean).map((d) => svg("path", { class: "edges", d })),
      this.selectedEdges,
      this.boxes,
    );
    canvas.append(this.picture);
    this.resize(Math.max(0.8, Math.min(1, (canvas.clientWidth - 20) / graph.size[0])));
    this.listen();
  }

  drawBox(node, index) {
    const [width, height] = this.graph.box;
    const [x, y] = node.place;
    const kind = node.problem ? "bad" : backendClass(this.graph, node.backend);
    return svg(
      "g", { class: `box ${kind}`, transform: `translate(${x} ${y})`, "data-box": index },
      svg("rect", { width, height, rx: node.backend ? 6 : 16 }),
    );
  }

  /** Text is most of what a large graph costs to draw, so a box gets its own as it nears the view. */
  labelNearby() {
    if (this.zoom < LEGIBLE_ZOOM) return;
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = this.canvas;
    const isNear = (at, scroll, size) => Math.abs(at * this.zoom - scroll - size / 2) < 2 * size;
    this.graph.nodes.forEach((node, index) => {
      const [box, [x, y]] = [this.boxes[index], node.place];
      if (isNear(y, scrollTop, clientHeight) && isNear(x, scrollLeft, clientWidth) && box.childElementCount === 1) {
        filled(box, {}, this.labels(node));
      }
    });
  }

  labels(node) {
    const width = this.graph.box[0];
    const where = shorten(node.backend ?? "", 10);
    const op = node.op.length + where.length > 25 ? `${node.op.slice(0, 23 - where.length)}…` : node.op;
    const figure = this.figureOf(node);
    return [
      svg("text", { class: "op", x: 12, y: 19 }, op),
      svg("text", { class: "where", x: width - 12, y: 19 }, where),
      svg("text", { x: 12, y: 34.5 }, shorten(node.name, 31)),
      svg("text", { x: 12, y: 49 }, shorten(node.shape, 30 - figure.length)),
      svg("text", { class: "amount", x: width - 12, y: 49 }, figure),
      (node.problem || node.refusals) && [svg("circle", { cx: 0, cy: 0, r: 8 }), svg("text", { class: "sign", y: 4.5 }, "!")],
    ];
  }

  figureOf(node) {
    const at = this.graph.columns.findIndex((column) => column.key === this.graph.measure);
    if (at < 0 || node.facts[at] === null) return "";
    const format = this.graph.columns[at].format;
    const text = FORMATS[format](node.facts[at]);
    return format === "milliseconds" ? `${text} ms` : `own ${text}`;
  }

  edge(from, to) {
    const [width, height, gap] = this.graph.box;
    const [fromX, fromY, lane] = this.graph.nodes[from].place;
    const [toX, toY] = this.graph.nodes[to].place;
    const cross = (x0, y, x1) => {
      const turn = Math.sign(x1 - x0) * Math.min(gap / 2, Math.abs(x1 - x0) / 2);
      return `Q${x0} ${y + gap / 2} ${x0 + turn} ${y + gap / 2}H${x1 - turn}Q${x1} ${y + gap / 2} ${x1} ${y + gap}`;
    };
    const [start, end, top] = [fromX + width / 2, toX + width / 2, fromY + height];
    if (toY === top + gap) return `M${start} ${top}${cross(start, top, end)}`;
    return `M${start} ${top}${cross(start, top, lane)}V${toY - gap}${cross(lane, toY - gap, end)}`;
  }

  listen() {
    const canvas = this.canvas;
    canvas.addEventListener("scroll", () => this.labelNearby());
    new ResizeObserver(() => this.labelNearby()).observe(canvas);
    canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const frame = canvas.getBoundingClientRect();
      const notches = Math.max(-30, Math.min(30, event.deltaY));
      this.zoomBy(Math.exp(-notches / 120), event.clientX - frame.left, event.clientY - frame.top);
    }, { passive: false });
    let held = null;
    canvas.addEventListener("pointerdown", (event) => {
      this.wasDragged = false;
      const isOnScrollbar = event.target === canvas && (event.offsetX >= canvas.clientWidth || event.offsetY >= canvas.clientHeight);
      if (event.pointerType === "touch" || event.button || isOnScrollbar) return;
      held = { x: event.clientX, y: event.clientY, left: canvas.scrollLeft, top: canvas.scrollTop };
    });
    addEventListener("pointerup", () => { held = null; });
    addEventListener("pointermove", (event) => {
      if (!held) return;
      const [right, down] = [event.clientX - held.x, event.clientY - held.y];
      this.wasDragged ||= Math.hypot(right, down) > 4;
      if (this.wasDragged) canvas.scrollTo(held.left - right, held.top - down);
    });
  }

  resize(zoom) {
    this.zoom = Math.max(LEAST_ZOOM, Math.min(MOST_ZOOM, zoom));
    this.picture.setAttribute("width", this.graph.size[0] * this.zoom);
    this.picture.setAttribute("height", this.graph.size[1] * this.zoom);
    this.picture.classList.toggle("far", this.zoom < LEGIBLE_ZOOM);
  }

  /** Zoom, and keep the given point of the canvas still. */
  zoomBy(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const margin = Math.max(0, (this.canvas.clientWidth - this.graph.size[0] * this.zoom) / 2);
    const still = [(this.canvas.scrollLeft + x - margin) / this.zoom, (this.canvas.scrollTop + y) / this.zoom];
    this.resize(this.zoom * factor);
    this.canvas.scrollTo(still[0] * this.zoom - x, still[1] * this.zoom - y);
    this.labelNearby();
  }

  fit() {
    const [width, height] = this.graph.size;
    this.zoomBy(Math.min(1, this.canvas.clientWidth / width, this.canvas.clientHeight / height) / this.zoom);
  }

  /** Scroll to a node, unless it can be read where it is. */
  reveal(index) {
    if (this.zoom < LEGIBLE_ZOOM) this.resize(1);
    const [x, y] = this.graph.nodes[index].place.map((length) => length * this.zoom);
    const [width, height] = this.graph.box.map((length) => length * this.zoom);
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = this.canvas;
    if (x < scrollLeft || x + width > scrollLeft + clientWidth) this.canvas.scrollLeft = x + (width - clientWidth) / 2;
    if (y < scrollTop || y + height > scrollTop + clientHeight) this.canvas.scrollTop = y + (height - clientHeight) / 2;
    this.labelNearby();
  }

  select(index) {
    this.picture.querySelector(".box.selected")?.classList.remove("selected");
    this.boxes[index].classList.add("selected");
    const { inputs, readers } = this.graph.nodes[index];
    const edges = [...inputs.map((from) => this.edge(from, index)), ...readers.map((to) => this.edge(index, to))];
    this.selectedEdges.setAttribute("d", edges.join(""));
    this.reveal(index);
  }

  dimAllBut(kept) {
    this.boxes.forEach((box, index) => box.classList.toggle("dimmed", kept !== null && !kept.has(index)));
  }
}

class Overview {
  constructor(figure, graph, select) {
    const count = graph.nodes.length;
    const heights = Overview.heights(graph);
    this.tallest = heights ? heights.indexOf(1) : -1;
    const gap = count < 400 ? 0.08 : 0;
    const bars = graph.nodes.map((node, index) => {
      const kind = node.problem ? "bad" : backendClass(graph, node.backend);
      const height = 5 + 50 * (heights?.[index] ?? 0);
      return svg("rect", { class: kind, x: index + gap, width: 1 - 2 * gap, y: 58 - height, height });
    });
    this.matches = svg("path");
    this.cursor = svg("path", { class: "cursor" });
    const attributes = { viewBox: `0 0 ${count} 68`, preserveAspectRatio: "none", "aria-hidden": true };
    const picture = svg("svg", attributes, bars, this.matches, this.cursor);
    picture.addEventListener("click", (event) => {
      const frame = picture.getBoundingClientRect();
      const at = (count * (event.clientX - frame.left)) / frame.width;
      // Where nodes are thinner than the pointer, a click near a match means the match.
      const distance = (index) => Math.abs(index + 0.5 - at);
      const [nearest] = [...this.marked].sort((a, b) => distance(a) - distance(b));
      select(distance(nearest) < (3 * count) / frame.width ? nearest : Math.max(0, Math.min(count - 1, Math.floor(at))));
    });
    const caption = heights ? graph.caption : "The nodes in execution order";
    figure.firstElementChild.textContent = `${caption}. A click goes there.`;
    figure.append(picture);
  }

  /** Each node's measure from 0 to 1, or null if the graph has none. */
  static heights(graph) {
    const at = graph.columns.findIndex((column) => column.key === graph.measure);
    if (at < 0) return null;
    const amplitude = (snr) => 10 ** (-Math.max(snr, 0) / 20);
    const size = graph.columns[at].format === "decibels" ? amplitude : Number;
    const sizes = graph.nodes.map((node) => (node.facts[at] === null ? 0 : size(node.facts[at])));
    const most = sizes.reduce((a, b) => Math.max(a, b), 1e-6);
    return sizes.map((each) => each / most);
  }

  mark(indices) {
    this.marked = indices;
    this.matches.setAttribute("d", indices.map((index) => `M${index + 0.5} 62v6`).join(""));
  }

  select(index) {
    this.cursor.setAttribute("d", `M${index + 0.5} 0V60`);
  }
}
