import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.util.stream.LongStream;

/** Answers each connection to ./socket with a sum that several threads work out. */
class Sums {
    public static void main(String[] arguments) throws Exception {
        ServerSocketChannel server = ServerSocketChannel.open(StandardProtocolFamily.UNIX);
        server.bind(UnixDomainSocketAddress.of("socket"));
        while (true) {
            try (SocketChannel client = server.accept()) {
                long sum = LongStream.range(0, 100000).parallel().mapToObj(Long::toString)
                    .mapToLong(Long::parseLong).sum();
                client.write(ByteBuffer.wrap((sum + "\n").getBytes()));
            }
        }
    }
}
