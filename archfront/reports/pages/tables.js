// The tables of winners and of the front. They show the very values that the budgets judge.

function addHeadings(table, onSort) {
  const row = table.tHead.rows[0];
  add(row, "th", "#");
  measures.forEach(({ name, unit, trust }, place) => {
    const heading = onSort ? add(add(row, "th"), "button", name) : add(row, "th", name);
    add(heading, "small", unit);
    heading.title = trust;
    if (onSort) heading.onclick = () => onSort(place);
  });
}

function fillRows(table, members, onChoice) {
  table.tBodies[0].replaceChildren();
  for (const network of members) {
    const row = Object.assign(add(table.tBodies[0], "tr"), { tabIndex: 0, network, onclick: () => onChoice(network) });
    row.onkeydown = (event) => event.key === "Enter" && row.click();
    const number = add(row, "td", network.winner ?? (network.weights ? `T${trainedOthers.indexOf(network) + 1}` : ""));
    number.title = nameOf(network);
    if (network.model) add(number, "small", network.model);
    network.values.forEach((value, place) => {
      const cell = value === null ? add(row, "td", "–") : add(row, "td", readable(value), kindOf(network, place));
      if (spreadNote(network, place)) add(cell, "small", spreadNote(network, place));
    });
  }
}

// Rows are marked and not made again, so that the keyboard keeps its place.
function markRows({ chosen, budgets }) {
  for (const row of document.querySelectorAll("#winners tbody tr, #front tbody tr")) {
    row.classList.toggle("chosen", row.network === chosen);
    row.classList.toggle("outside", !fits(row.network, budgets) || Boolean(row.network.breaksLimits));
  }
}

function fillFront({ sort, descending, rows }, fitting, onChoice) {
  const key = ({ values }) => (values[sort] === null ? Number.MAX_VALUE : descending ? -values[sort] : values[sort]);
  fillRows($("front"), [...fitting].sort((a, b) => key(a) - key(b)).slice(0, rows), onChoice);
  [...$("front").tHead.rows[0].cells].slice(1).forEach((cell, place) => {
    cell.ariaSort = place !== sort ? "none" : descending ? "descending" : "ascending";
  });
  $("more").hidden = fitting.length <= rows;
  $("count").textContent = `${fitting.length.toLocaleString("en")} of ${networks.length.toLocaleString("en")} networks are within the budgets.`;
}

// The button may vanish, so the keyboard moves on to the first new row.
function onMoreRows(button, table, grow) {
  button.onclick = () => {
    const before = table.tBodies[0].rows.length;
    grow();
    const row = table.tBodies[0].rows[before];
    if (row.tabIndex < 0) row.tabIndex = -1;
    row.focus();
  };
}
