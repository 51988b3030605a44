"""What runs in pages, for the requests that Chromium would send past every DevTools session."""

# Removes speculation rules, which ask for prefetches, and refuses background fetches. No DevTools
# command turns either off. An observer sees into no shadow root, so each needs its own.
STOP_UNSEEN_REQUESTS = """
const watch = root => {
    new MutationObserver(() => {
        root.querySelectorAll("script[type=speculationrules i]").forEach(rules => rules.remove());
    }).observe(root, {childList: true, subtree: true, attributeFilter: ["type"]});
    return root;
};
watch(document);
Element.prototype.attachShadow = new Proxy(Element.prototype.attachShadow, {
    apply: (...call) => watch(Reflect.apply(...call)),
});
if (globalThis.BackgroundFetchManager) {
    BackgroundFetchManager.prototype.fetch = () => Promise.reject(new TypeError("Not permitted"));
}
"""

# Of several <a download> that begin at once, Chromium shows only the first. So each is called off,
# and begun again by itself. This runs in a world of its own, which the page cannot see.
WORLD = "robots"
ASK = "mayDownload"
HOLD_DOWNLOADS = f"""
let isCleared = false;
globalThis.download = (href, download) => {{
    isCleared = true;
    Object.assign(document.createElement("a"), {{href, download}}).click();
    isCleared = false;
}};
globalThis.navigation?.addEventListener("navigate", event => {{
    const url = event.destination.url;
    if (event.downloadRequest !== null && url.startsWith("http") && !isCleared) {{
        event.preventDefault();
        {ASK}(JSON.stringify([url, event.downloadRequest, self === top]));
    }}
}});
"""
