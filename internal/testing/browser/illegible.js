// Lists what a reader could not read. Contrast is as WCAG 2 defines it, and 4.5 is its least for text.
(() => {
  const channels = colour => colour.match(/[\d.]+/g).map(Number);
  const luminance = colour => {
    const [r, g, b] = channels(colour).map(c => c / 255).map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const faults = [], width = document.documentElement.clientWidth;
  if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; node = walker.nextNode();) {
    const element = node.parentElement, words = node.data.trim(), range = document.createRange();
    range.selectNode(node);
    const box = range.getBoundingClientRect();
    if (!words || !box.width) continue;
    const styles = [];
    for (let e = element; e; e = e.parentElement) styles.push(getComputedStyle(e));
    const drawn = element instanceof SVGElement;
    const ink = luminance(drawn ? styles[0].fill : styles[0].color) + 0.05;
    const ground = luminance(styles.find(s => channels(s.backgroundColor)[3] !== 0).backgroundColor) + 0.05;
    const contrast = Math.max(ink / ground, ground / ink), size = parseFloat(styles[0].fontSize) * (drawn ? element.getScreenCTM().a : 1);
    if (contrast < 4.5 || styles.some(s => s.opacity < 1)) faults.push(`faint, ${contrast.toFixed(1)}: ${words}`);
    if (size < 11.9) faults.push(`small, ${size}px: ${words}`);
    if (box.right > width && !element.closest("[role=region][tabindex]")) faults.push(`off the screen: ${words}`);
    if (/^[\w.]{4,12}$/.test(words) && range.getClientRects().length > 1) faults.push(`broken: ${words}`);
  }
  return faults;
})()
