// Transforms 8 MiB of I/Q samples on a spectrad server, and checks every bin of the answer. Then
// transforms them again without sending them.

import { createHash } from "node:crypto";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const LENGTH = 1 << 20;
const TONE_BIN = 12345;

const proto = fileURLToPath(new URL("proto/spectrad/v1/spectral.proto", import.meta.url));
const { spectrad } = grpc.loadPackageDefinition(protoLoader.loadSync(proto, { longs: Number }));
const client = new spectrad.v1.SpectralService(
  process.argv[2] ?? "127.0.0.1:50051",
  grpc.credentials.createInsecure(),
  // By default gRPC refuses a response above 4 MB.
  { "grpc.max_receive_message_length": -1 },
);

const data = Buffer.alloc(8 * LENGTH);
for (let i = 0; i < LENGTH; i++) {
  const phase = (2 * Math.PI * TONE_BIN * i) / LENGTH;
  data.writeFloatLE(Math.cos(phase), 8 * i);
  data.writeFloatLE(Math.sin(phase), 8 * i + 4);
}

const fft = (input) =>
  promisify(client.fft.bind(client))(
    { input, options: { norm: "NORM_FORWARD" } },
    { deadline: Date.now() + 60_000 },
  );

// With its digest, the server keeps a payload, and later requests can leave it out. They get
// NOT_FOUND if the server no longer has it.
const digest = createHash("sha256").update(data).digest();
const kept = { dtype: "DTYPE_COMPLEX64", shape: [LENGTH], digest };
const { output, execution } = await fft({ ...kept, data });
const again = await fft(kept).catch((error) => {
  if (error.code !== grpc.status.NOT_FOUND) throw error;
  return fft({ ...kept, data });
});
client.close();
if (!again.output.data.equals(output.data)) throw new Error("the two answers differ");

// A Float32Array over output.data would need an alignment that the buffer may not have.
for (let bin = 0; bin < LENGTH; bin++) {
  const real = output.data.readFloatLE(8 * bin);
  const imaginary = output.data.readFloatLE(8 * bin + 4);
  const expected = bin === TONE_BIN ? 1 : 0;
  if (!(Math.hypot(real - expected, imaginary) < 1e-5)) {
    throw new Error(`bin ${bin} is (${real}, ${imaginary}), but should be ${expected}`);
  }
}
console.log(`tone in bin ${TONE_BIN}; ${output.data.length} bytes from ${execution.device}`);
