// Answers each connection to ./socket with a sum, worked out through zlib's threads and malloc().
const net = require('net');
const zlib = require('zlib');

net.createServer((client) => {
    const numbers = Array.from({length: 100000}, (_, i) => i).join(' ');
    zlib.gzip(numbers, {level: 1}, (error, packed) => {
        const words = zlib.gunzipSync(packed).toString().split(' ');
        client.end(`${words.reduce((sum, word) => sum + Number(word), 0)}\n`);
    });
}).listen('socket');
