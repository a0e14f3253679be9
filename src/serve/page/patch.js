// Makes a part of the page like a fresh copy, and touches only what differs.
// So the selection, the focus and the scroll position stay.

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

// Moving a node would drop the focus or the selection in it.
function isInUse(node) {
  const selection = document.getSelection();
  return [document.activeElement, selection.anchorNode, selection.focusNode].some((used) => node.contains(used));
}

function patchAttributes(old, fresh) {
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
}

// Word by word, since setting the whole text would clear a selection in it.
function patchText(node, text) {
  const [old, fresh] = [node.data, text].map((data) => data.split(/(?= )/));
  let [start, end] = [0, node.length];
  while (old.length > 0 && old[0] === fresh[0]) start += (fresh.shift(), old.shift()).length;
  while (old.length > 1 && fresh.length > 1) {
    const [before, after] = [old.pop(), fresh.pop()];
    end -= before.length;
    if (before !== after) node.replaceData(end, before.length, after);
  }
  node.replaceData(start, end - start, fresh.join(""));
}

function patch(old, fresh) {
  if (old.nodeType !== old.ELEMENT_NODE) {
    if (old.data !== fresh.data) patchText(old, fresh.data);
  } else if (!old.isEqualNode(fresh)) {
    patchAttributes(old, fresh);
    patchChildren(old, fresh);
  }
}

function patchChildren(parent, fresh) {
  const unused = new Map();
  for (const node of parent.childNodes) unused.set(keyOf(node), [...(unused.get(keyOf(node)) ?? []), node]);
  const wanted = [...fresh.childNodes].map((node) => {
    const old = unused.get(keyOf(node))?.shift();
    if (old) patch(old, node);
    return old ?? node;
  });
  for (const node of [...unused.values()].flat()) node.remove();

  // The others are put in order around the one that must not move.
  const fixed = Math.max(0, wanted.findIndex((node) => node.parentNode === parent && isInUse(node)));
  if (wanted.length > 0 && wanted[fixed].parentNode !== parent) parent.prepend(wanted[fixed]);
  for (let place = fixed - 1; place >= 0; place--) {
    if (wanted[place + 1].previousSibling !== wanted[place]) wanted[place + 1].before(wanted[place]);
  }
  for (let place = fixed + 1; place < wanted.length; place++) {
    if (wanted[place - 1].nextSibling !== wanted[place]) wanted[place - 1].after(wanted[place]);
  }
}
