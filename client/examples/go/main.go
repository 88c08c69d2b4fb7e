// Transforms 8 MiB of I/Q samples on a spectrad server, and checks every bin of the answer.
package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"math"
	"math/cmplx"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	spectradv1 "spectrad/v1"
)

const (
	length  = 1 << 20
	toneBin = 12345
)

func main() {
	address := "127.0.0.1:50051"
	if len(os.Args) > 1 {
		address = os.Args[1]
	}
	connection, err := grpc.Dial(address,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		// By default gRPC refuses a response above 4 MB.
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		log.Fatal(err)
	}
	defer connection.Close()

	samples := make([]complex64, length)
	for i := range samples {
		samples[i] = complex64(cmplx.Rect(1, 2*math.Pi*toneBin*float64(i)/length))
	}
	data, err := binary.Append(nil, binary.LittleEndian, samples)
	if err != nil {
		log.Fatal(err)
	}

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	response, err := spectradv1.NewSpectralServiceClient(connection).Fft(ctx, &spectradv1.FftRequest{
		Input:   &spectradv1.Tensor{Dtype: spectradv1.Dtype_DTYPE_COMPLEX64, Data: data},
		Options: &spectradv1.FftOptions{Norm: spectradv1.FftOptions_NORM_FORWARD},
	})
	if err != nil {
		log.Fatal(err)
	}

	output := response.GetOutput().GetData()
	spectrum := make([]complex64, length)
	if _, err := binary.Decode(output, binary.LittleEndian, spectrum); err != nil {
		log.Fatal(err)
	}
	for bin, value := range spectrum {
		var expected complex64
		if bin == toneBin {
			expected = 1
		}
		if !(cmplx.Abs(complex128(value-expected)) < 1e-5) {
			log.Fatalf("bin %d is %v, but should be %v", bin, value, expected)
		}
	}
	fmt.Printf("tone in bin %d; %d bytes from %s\n",
		toneBin, len(output), response.GetExecution().GetDevice())
}
