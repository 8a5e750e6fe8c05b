// A tensor's values on both sides of a comparison, and the range that its integers can hold.

function drawHistogram({ span: [low, high], representable, reference, compared }) {
  const [width, floor] = [330, 84];
  const steps = (heights) => {
    const bin = width / heights.length;
    const tops = heights.map((height, at) => `V${floor - 0.8 * height}H${(at + 1) * bin}`);
    return `M0 ${floor}${tops.join("")}V${floor}`;
  };
  const limits = (representable ?? [])
    .map((limit) => (width * (limit - low)) / (high - low))
    .filter((x) => x >= -1 && x <= width + 1);
  const label = (x, anchor, text) => svg("text", { x, y: floor + 14, "text-anchor": anchor }, text);
  const key = (kind, d, text) => html("span", {}, svg("svg", { viewBox: "0 0 18 14" }, svg("path", { class: kind, d })), text);
  const [from, to] = [low, high].map((end) => FORMATS.real(end ?? NaN));
  const chart = svg(
    "svg", { viewBox: `0 0 ${width} ${floor + 20}`, role: "img", "aria-label": `Values from ${from} to ${to}` },
    svg("path", { class: "reference", d: steps(reference) }),
    svg("path", { class: "compared", d: steps(compared) }),
    limits.map((x) => svg("path", { class: "limit", d: `M${x} 0V${floor}` })),
    label(0, "start", from),
    label(width / 2, "middle", "heights are √count"),
    label(width, "end", to),
  );
  const legend = html(
    "p", { class: "legend" },
    key("reference", "M2 2h14v10H2z", "reference"),
    key("compared", "M1 7h16", "compared"),
    representable && key("limit", "M9 0v14", `holds ${representable.map(FORMATS.real).join(" to ")}`),
  );
  return html("figure", { class: "histogram" }, chart, legend);
}
