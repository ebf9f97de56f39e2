// Keeps buffers, whose bytes come from malloc, for each line that it reads.
const kept = [];

function remember() {
  kept.push(Buffer.alloc(1 << 20));
}

function handleRequest() {
  for (let i = 0; i < 30; i++) {
    remember();
  }
}

require("readline").createInterface({input: process.stdin}).on("line", () => {
  handleRequest();
  console.log("ok");
});
console.log("ready");
