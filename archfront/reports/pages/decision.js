// The network to take: what it costs, how it compares, and its command.

function selector({ winner, arch }) {
  if (winner) return `--winner ${winner}`;
  // Genotypes are full of single quotes, and hold nothing that a shell expands between double ones.
  return `--arch ${/^[\w\s()[\],'=]+$/.test(arch) ? `"${arch}"` : `'${arch.replaceAll("'", `'"'"'`)}'`}`;
}

function addFigure(list, name, value, unit, kind, note) {
  add(list, "dt", name);
  const figure = add(list, "dd", `${readable(value)} ${unit}`, kind);
  if (note) add(figure, "small", note);
}

function showFigures(network) {
  $("chosen-figures").replaceChildren();
  measures.forEach(({ name, unit }, place) => {
    if (network.values[place] === null) return;
    const predicted = network.timings?.[place]?.predicted;
    const notes = [spreadNote(network, place), predicted && `predicted ${readable(predicted)}`];
    addFigure($("chosen-figures"), name, network.values[place], unit, kindOf(network, place), notes.filter(Boolean).join(", "));
  });
  $("chosen-extras").replaceChildren();
  for (const { name, value, unit, kind } of network.extras ?? []) addFigure($("chosen-extras"), name, value, unit, kind);
}

function weightsNote(network) {
  const file = network.file ? ` Its file is ${network.file}.` : "";
  if (network.weights) return `Weights: ${network.weights}.${file} To export it:`;
  const remedy = PAGE.canTrain ? "; archfront train gives it some" : "";
  return `It has no trained weights${remedy}.${file} To export it as it is:`;
}

function reasonFor(network, best, budgets) {
  const within = budgets.some((limit) => limit !== null) ? " within the budgets" : "";
  if (!network) return within ? "Loosen a budget, or search again with it as a limit." : "";
  if (network.breaksLimits) return "It breaks a limit of the search.";
  if (!fits(network, budgets)) return "Your pick. It is outside the budgets.";
  if (network !== best) return "Your pick.";
  if (!within && network.winner === PAGE.recommended) return "Recommended: the fastest winner within noise of the best.";
  const among = network.weights && networks.some(({ weights }) => !weights) ? "trained network" : "network";
  return `The best ${among}${within}, by ${measures[PAGE.judge].name}.`;
}

// The search's accuracy can mislead. The choice stays, since the test must not make it, but the reader is told.
function showDoubt(network, budgets) {
  const rivals = (network.beatenBy ?? []).map((arch) => networks.find((other) => other.arch === arch));
  const better = rivals.find((rival) => fits(rival, budgets) && !rival.breaksLimits);
  $("chosen-doubt").hidden = !better;
  if (better) $("chosen-doubt").textContent = `${nameOf(better)} also fits, and did clearly better on the test images.`;
}

function showDecision(network, best, budgets) {
  $("chosen-title").textContent = network ? nameOf(network) : "No network fits";
  $("chosen-reason").textContent = reasonFor(network, best, budgets);
  $("chosen-body").hidden = !network;
  $("command").textContent = network ? `archfront export ${PAGE.folder} ${selector(network)}${network.weights ? "" : " --untrained"}` : "";
  if (!network) return;
  showFigures(network);
  showDoubt(network, budgets);
  // The first winner's verdict heads the page.
  $("chosen-verdict").textContent = network.winner === 1 ? "" : network.verdict ?? "";
  $("chosen-weights").textContent = weightsNote(network);
  drawArchitecture($("picture"), network.arch);
}
