import com.google.protobuf.ByteString;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.concurrent.TimeUnit;
import spectrad.v1.Dtype;
import spectrad.v1.FftOptions;
import spectrad.v1.FftRequest;
import spectrad.v1.FftResponse;
import spectrad.v1.SpectralServiceGrpc;
import spectrad.v1.Tensor;

/** Transforms 8 MiB of I/Q samples on a spectrad server, and checks every bin of the answer. */
public final class Tone {
  private static final int LENGTH = 1 << 20;
  private static final int TONE_BIN = 12345;

  public static void main(String[] args) throws InterruptedException {
    // A ByteBuffer is big-endian unless told otherwise.
    ByteBuffer samples = ByteBuffer.allocate(8 * LENGTH).order(ByteOrder.LITTLE_ENDIAN);
    for (int i = 0; i < LENGTH; i++) {
      double phase = 2 * Math.PI * TONE_BIN * i / LENGTH;
      samples.putFloat((float) Math.cos(phase)).putFloat((float) Math.sin(phase));
    }
    FftRequest request =
        FftRequest.newBuilder()
            .setInput(
                Tensor.newBuilder()
                    .setDtype(Dtype.DTYPE_COMPLEX64)
                    .setData(ByteString.copyFrom(samples.array())))
            .setOptions(FftOptions.newBuilder().setNorm(FftOptions.Norm.NORM_FORWARD))
            .build();

    String address = args.length > 0 ? args[0] : "127.0.0.1:50051";
    ManagedChannel channel =
        Grpc.newChannelBuilder(address, InsecureChannelCredentials.create())
            // By default gRPC refuses a response above 4 MB.
            .maxInboundMessageSize(Integer.MAX_VALUE)
            .build();
    FftResponse response;
    try {
      response =
          SpectralServiceGrpc.newBlockingStub(channel)
              .withDeadlineAfter(1, TimeUnit.MINUTES)
              .fft(request);
    } finally {
      channel.shutdownNow().awaitTermination(5, TimeUnit.SECONDS);
    }

    ByteString output = response.getOutput().getData();
    ByteBuffer spectrum = output.asReadOnlyByteBuffer().order(ByteOrder.LITTLE_ENDIAN);
    for (int bin = 0; bin < LENGTH; bin++) {
      float real = spectrum.getFloat();
      float imaginary = spectrum.getFloat();
      int expected = bin == TONE_BIN ? 1 : 0;
      if (!(Math.hypot(real - expected, imaginary) < 1e-5)) {
        throw new IllegalStateException(
            String.format("bin %d is (%g, %g), but should be %d", bin, real, imaginary, expected));
      }
    }
    System.out.printf(
        "tone in bin %d; %d bytes from %s%n",
        TONE_BIN, output.size(), response.getExecution().getDevice());
  }
}
