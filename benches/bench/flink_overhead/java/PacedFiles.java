import java.io.IOException;
import java.net.URI;
import org.apache.flink.core.fs.FSDataInputStream;
import org.apache.flink.core.fs.FileSystem;
import org.apache.flink.core.fs.FileSystemFactory;
import org.apache.flink.core.fs.Path;
import org.apache.flink.core.fs.local.LocalDataInputStream;
import org.apache.flink.core.fs.local.LocalFileSystem;

/** Local files under {@code paced:}, whose reader pauses before each turn's bytes. It costs nothing per row. */
public final class PacedFiles extends LocalFileSystem {
    static volatile long turnBytes;

    @Override
    public URI getUri() {
        return URI.create("paced:///");
    }

    @Override
    public FSDataInputStream open(Path path) throws IOException {
        return new LocalDataInputStream(pathToFile(path)) {
            private long left;

            @Override
            public int read(byte[] buffer, int offset, int length) throws IOException {
                if (left == 0) {
                    Meter.pause();
                    left = turnBytes;
                }
                int count = super.read(buffer, offset, (int) Math.min(length, left));
                left -= Math.max(count, 0);
                return count;
            }
        };
    }

    public static final class Factory implements FileSystemFactory {
        @Override
        public String getScheme() {
            return "paced";
        }

        @Override
        public FileSystem create(URI uri) {
            return new PacedFiles();
        }
    }
}
