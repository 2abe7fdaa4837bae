const COLOURS = ["#2463b0", "#d9622b", "#2e9464", "#8a56b8", "#b8922a", "#6b7683", "#c2407a", "#2a9fb5"];

// Plotly reads tags and %{...} in its labels, so users' names are escaped on their way in.
const asText = (text) => String(text).replace(/[&<>%]/g, (mark) => `&#${mark.charCodeAt(0)};`);

function readable(value) {
  if (value === null || value === undefined) return "";
  const size = Math.abs(value);
  if (size >= 1e12) return value.toExponential(3);
  for (const [factor, suffix] of [[1e9, "G"], [1e6, "M"]]) {
    if (size >= factor) return Number((value / factor).toPrecision(4)) + suffix;
  }
  return size >= 1000 ? value.toFixed(0) : String(Number(value.toPrecision(4)));
}

const axis = (title, more) => ({
  title: { text: asText(title) }, automargin: true, zeroline: false, gridcolor: "#e8ebf0",
  // Plotly would drop the last of the named ticks, and label both 0.04 and 0.4 on a log axis as 4.
  ticklabeloverflow: more?.ticktext && "allow", minorloglabels: "complete",
  ...more,
});

function draw(element, traces, layout) {
  const shared = {
    font: { family: "system-ui, sans-serif", size: 12, color: "#1c2430" },
    margin: { l: 50, r: 16, t: 30, b: 44 },
    legend: { orientation: "h", x: 0, y: 0, yref: "container", yanchor: "bottom" },
    colorway: COLOURS,
    hovermode: "closest",
    // A finger must scroll the page. The bar's buttons still turn zooming on.
    dragmode: matchMedia("(any-pointer: coarse)").matches ? false : "zoom",
  };
  const config = {
    responsive: true,
    displaylogo: false,
    toImageButtonOptions: { format: "svg", filename: element.id || "figure" },
    modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
  };
  return Plotly.react(element, traces, { ...shared, ...layout }, config);
}
