// What the parts of a run's page share. A network's values follow PAGE.measures, and are null where unknown.

const $ = (id) => document.getElementById(id);
const { measures, networks } = PAGE;
const winners = networks.filter((network) => network.winner).sort((a, b) => a.winner - b.winner);
const trainedOthers = networks.filter((network) => network.weights && !network.winner);

const sign = (place) => (measures[place].maximize ? -1 : 1);
const kindOf = (network, place) => (network.timings?.[place] ? "measured" : measures[place].kind);
const percent = (share) => `${(100 * share).toFixed(0)}%`;

const ends = measures.map((_, place) => {
  const known = networks.map(({ values }) => values[place]).filter((value) => value !== null);
  return { low: Math.min(...known), high: Math.max(...known) };
});

function nameOf(network) {
  if (network.winner) return `Winner ${network.winner}`;
  return network.weights ? `Trained network ${trainedOthers.indexOf(network) + 1}` : "A network of the front";
}

function add(parent, tag, text, className) {
  const element = parent.appendChild(document.createElement(tag));
  if (text !== undefined) element.textContent = text;
  if (className) element.className = className;
  return element;
}

// How far a figure can be trusted: an accuracy's margin of error, or the spread of a time.
function spreadNote(network, place) {
  if (network.margins?.[place]) return `± ${network.margins[place].toFixed(1)}`;
  const spread = network.timings?.[place]?.spread ?? null;
  return spread === null ? "" : `spread ${percent(spread)}`;
}
