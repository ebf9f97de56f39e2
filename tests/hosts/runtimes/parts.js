// Keeps objects, or memory that is none of the heap's, and answers with V8's own figure.
const v8 = require("v8");
const kept = [];
require("readline").createInterface({input: process.stdin}).on("line", line => {
    for (let i = 0; line === "objects" && i < 1e6; i++) {
        kept.push({i, name: "n" + i});
    }
    if (line === "wasm") {
        kept.push(new Uint8Array(new WebAssembly.Memory({initial: 1024}).buffer).fill(1));
    }
    console.log(String(v8.getHeapStatistics().total_physical_size));
});
console.log("ready");
